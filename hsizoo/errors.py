"""The one exception for faults that the user can mend."""


class InputError(ValueError):
    """A bad file or setting. The command line prints the message alone, so it names the cause and the fix."""
