"""Checks that say when a scan's result cannot be trusted. `checks.warnings_for` runs them all."""
