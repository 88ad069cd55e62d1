"""Many jobs at once, with progress, failures and resuming."""
