"""The one exception that users need to catch."""

# What commands and tables of failures say of a MemoryError, which often has no text.
NO_MEMORY = "There is not enough memory. Close other programs, use fewer --workers, or crop the scan."


class InputError(ValueError):
    """A refusal of the user's input. The message names the object, the finding and the next step."""
