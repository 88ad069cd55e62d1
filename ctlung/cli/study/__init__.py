"""``ctlung study``, with a command for each method."""
