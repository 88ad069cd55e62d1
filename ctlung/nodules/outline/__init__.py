"""Outlining a nodule from a point inside it."""
