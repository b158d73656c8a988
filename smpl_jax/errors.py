"""The one exception that stands for a user's mistake."""

from collections.abc import Mapping
from typing import Any


class InputError(ValueError):
    """A bad file or setting. The message names it, the fault and the fix."""


def choose(kind: str, name: str, options: Mapping[str, Any]) -> Any:
    """Look up a name that a user typed."""
    if name not in options:
        raise InputError(f"No {kind} called {name}. Choose from {', '.join(options)}.")
    return options[name]
