"""Masks and contours, from their files to a scan's grid and back."""
