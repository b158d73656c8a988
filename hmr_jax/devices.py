"""All that knows about devices: the pmap axis, and moving trees on to it and off it."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import jax_utils
from jaxtyping import Array, Int

from smpl_jax import InputError

AXIS = "batch"

Tree = TypeVar("Tree")


def check_batch_size(batch_size: int, pieces: int = 1) -> None:
    """Refuse a global batch that the devices cannot share equally, in so many pieces each."""
    if batch_size % ((count := jax.device_count()) * pieces):
        raise InputError(
            f"batch_size {batch_size} does not divide between {count} devices"
            f"{f' and {pieces} pieces' * (pieces > 1)}. "
            f"Set --config.batch_size to a multiple of {count * pieces}."
        )


def parallel(function: Callable[..., Any], donate_first: bool = False) -> Callable[..., Any]:
    """The function, run on every device's slice of its arguments."""
    # On a CPU, XLA copies every donated array before it updates it in place.
    donated = (0,) if donate_first and jax.default_backend() != "cpu" else ()
    return jax.pmap(function, axis_name=AXIS, donate_argnums=donated)


def side_by_side(function: Callable[..., Any]) -> Callable[..., Any]:
    """`parallel` on this host's devices alone, for a function that shares nothing between them."""
    return jax.pmap(function, devices=jax.local_devices())


def replicate(tree: Tree) -> Tree:
    """A copy on each device."""
    return jax_utils.replicate(tree)


def unreplicate(tree: Tree) -> Tree:
    """The first device's copy, in NumPy."""
    return jax.tree.map(lambda x: np.array(x.addressable_data(0)).reshape(x.shape[1:]), tree)


def shard(batch: Tree) -> Tree:
    """Cut a host's batch into one slice for each of its devices."""
    return jax.tree.map(lambda x: x.reshape(jax.local_device_count(), -1, *x.shape[1:]), batch)


def unshard(batch: Tree) -> Tree:
    """The inverse of `shard`, in NumPy."""
    return jax.tree.map(lambda x: np.asarray(x).reshape(-1, *x.shape[2:]), batch)


def places_in_batch(local_size: int) -> Int[Array, " local_size"]:
    """Inside `parallel`: where this device's examples lie in the global batch."""
    return jax.lax.axis_index(AXIS) * local_size + jnp.arange(local_size)


def shared_axis() -> str | None:
    """None for one device, where XLA would still spend a minute combining a large step's means."""
    return AXIS if jax.device_count() > 1 else None


def mean(tree: Tree) -> Tree:
    """Inside `parallel`: the mean over all devices."""
    return jax.lax.pmean(tree, AXIS) if shared_axis() else tree
