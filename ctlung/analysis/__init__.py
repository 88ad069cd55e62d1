"""The jobs that measure scans, `analyze` and `feature_table`, and their results."""
