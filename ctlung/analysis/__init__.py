"""The jobs that measure scans: `analyze` and `feature_table`."""
