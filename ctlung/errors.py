"""The one exception that users need to catch."""


class InputError(ValueError):
    """A refusal of the user's input. The message names the object, the finding and the next step."""
