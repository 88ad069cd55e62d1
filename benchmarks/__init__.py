"""Speed and accuracy measurements. ``python -m benchmarks`` runs every ``speed_*`` module."""
