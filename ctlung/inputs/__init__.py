"""What a user's folder holds: scans with their marks, labels and groups."""
