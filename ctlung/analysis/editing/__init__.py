"""Corrections to a result. Each gives a new result, and leaves every other finding as it is."""
