"""All that knows about several processes. With one, each of these does nothing."""

from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

Tree = TypeVar("Tree")


def join(coordinator: str | None, count: int | None, number: int | None) -> None:
    """Meet the others. JAX finds out what is not given under Slurm, Open MPI and on TPU VMs."""
    # Left to itself, the first host would listen on every interface.
    jax.distributed.initialize(coordinator, count, number, coordinator_bind_address=coordinator)


def is_first() -> bool:
    """Whether this is the one host that writes."""
    return jax.process_index() == 0


def wait(reason: str) -> None:
    """Until every host has come this far."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(reason)


def anyone(flag: bool) -> bool:
    """Whether it is true on any host."""
    return bool(np.any(gather(np.array([flag]), jax.process_count())))


def own_rows(count: int) -> Sequence[int]:
    """This host's share of some rows. Shares are equal, so the last row may be repeated."""
    share = -(-count // jax.process_count())
    return [min(jax.process_index() * share + row, count - 1) for row in range(share)]


def gather(tree: Tree, count: int) -> Tree:
    """From each host's values for its `own_rows`, those for all rows."""
    if jax.process_count() == 1:
        return tree
    return jax.tree.map(lambda x: x[:count], multihost_utils.process_allgather(tree, tiled=True))
