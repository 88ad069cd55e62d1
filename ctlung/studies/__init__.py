"""The three papers' studies, and `predict`."""
