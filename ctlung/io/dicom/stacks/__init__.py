"""From the headers of many files to stacks of slices that can be loaded."""
