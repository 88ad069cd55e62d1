"""The out-of-fold figures of the manual. Each function yields the lines of a report."""
