"""The local viewer, in which a person corrects results."""
