"""Many scans: a folder of results for each, and tables and an index over them all."""
