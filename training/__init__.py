"""The scripts that rebuild and score the shipped models. Run each as ``python -m training.NAME``."""
