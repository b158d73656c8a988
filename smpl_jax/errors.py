"""The one exception that stands for a user's mistake."""


class InputError(ValueError):
    """A bad file or setting. The message names it, the fault and the fix."""
