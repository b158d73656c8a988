"""Progress bars, which show only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

import rich.progress
from rich.console import Console
from rich.markup import escape

Item = TypeVar("Item")


def shown(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar that goes away when they end."""
    console = Console(stderr=True)
    return rich.progress.track(
        items,
        escape(label),
        total,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
