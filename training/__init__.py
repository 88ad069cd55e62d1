"""Rebuilds and scores the shipped models: ``python -m training --help``."""
