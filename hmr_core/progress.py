"""Progress bars, which show only on a terminal and go away when they end."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

Item = TypeVar("Item")


@contextlib.contextmanager
def counter(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar, and the function that advances it. A total of 0 is unknown."""
    console, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        yield functools.partial(bar.advance, bar.add_task(escape(label), total=total or None))


def shown(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """The items, with a bar."""
    with counter(label, total) as advance:
        for item in items:
            yield item
            advance(1)
