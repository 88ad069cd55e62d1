"""A result on disk: the file that holds it whole, and how it is found, guarded and read again."""
