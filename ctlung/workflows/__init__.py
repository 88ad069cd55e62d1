"""Whole jobs, joined from the pieces."""
