"""Give masks, contours and points to their scans, and choose among their regions."""
