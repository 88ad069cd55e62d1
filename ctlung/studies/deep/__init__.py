"""The study of Roy et al."""
