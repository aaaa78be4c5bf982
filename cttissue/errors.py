"""The one error that users are meant to see."""


class InputError(ValueError):
    """The input is refused. The message gives the cause and the remedy; the command exits with status 2."""
