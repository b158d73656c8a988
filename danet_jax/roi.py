"""Affine-invariant RoI pooling (Section 4.1). Positions are crop coordinates, from -1 to 1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped

from danet_jax import joint_tables as tables
from hmr_core.crops import cell_centres
from hmr_core.example import AnyArray


class Windows(NamedTuple):
    """A square round each joint. `down` runs from its centre to the middle of its lower edge."""

    centre: Float[Array, "b 24 2"]
    down: Float[Array, "b 24 2"]


def soft_argmax(logits: Float[Array, "b size size k"]) -> Float[Array, "b k 2"]:
    """The expected position under each map's softmax."""
    weights = jax.nn.softmax(logits, axis=(1, 2))
    return jnp.einsum("bhwk,hwc->bkc", weights, cell_centres(logits.shape[1]), precision="highest")


def visible_joints(
    part_probabilities: Float[Array, "b size size 25"], joints: Float[Array, "b 24 2"]
) -> Bool[Array, "b 24"]:
    """Whether the map shows each joint's own parts at that joint."""
    return jnp.sum(sample(part_probabilities, joints) * tables.VISIBLE_IN, axis=-1) >= 0.5


def place_windows(
    joints: Float[Array, "b 24 2"],
    visible: Bool[Array, "b 24"],
    alpha_beta: Float[AnyArray, "2 24"] = tables.ALPHA_BETA,
    fixed_scale: float = 0.0,
    turning: bool = True,
) -> Windows:
    """Eq. 2. Rotating by the bone's unit vector, unlike its arccos, tells left from right."""
    bone = joints - joints[:, tables.PARENT]
    length = jnp.linalg.norm(bone, axis=-1)
    reach = jnp.maximum(length, jnp.linalg.norm(joints[:, tables.CHILD] - joints, axis=-1))
    whole = jnp.ptp(joints, axis=1).max(axis=-1, keepdims=True) / 2
    is_root = np.arange(tables.NUM_JOINTS) == 0
    scale = jnp.where(is_root, whole, reach) * alpha_beta[0] + alpha_beta[1]
    scale = jnp.where(visible | is_root, scale, 0.8 * whole)
    scale = jnp.full_like(scale, fixed_scale) if fixed_scale else scale
    rotate = tables.ROTATES & visible & (length > 1e-3) & turning
    along = bone / jnp.maximum(length, 1e-3)[..., None]
    return Windows(joints, scale[..., None] * jnp.where(rotate[..., None], along, np.array([0, 1])))


def jitter(windows: Windows, keys: PRNGKeyArray) -> Windows:
    """Move and resize the windows at random, with one key for each example."""
    shape = (tables.NUM_JOINTS, 4)
    noise = jax.vmap(lambda key: jax.random.uniform(key, shape, minval=-1))(keys)
    resize = jnp.prod(1 + 0.1 * noise[..., 2:], axis=-1, keepdims=True)
    return Windows(windows.centre + 0.05 * noise[..., :2], windows.down * resize)


def window_points(windows: Windows, size: int) -> Float[Array, "b 24 size size 2"]:
    """Where each cell of each window lies in the crop."""
    centre, down = (field[:, :, None, None] for field in windows)
    right = jnp.stack([down[..., 1], -down[..., 0]], axis=-1)
    cells = cell_centres(size)
    return centre + cells[..., :1] * right + cells[..., 1:] * down


def sample(maps: Float[Array, "b size size c"], points: Float[Array, "b *n 2"]) -> Array:
    """Bilinear samples, zero outside the map."""
    position = (points + 1) * maps.shape[1] / 2 - 0.5
    corner = jnp.floor(position)
    shares = [1 - (beyond := (position - corner).reshape(-1, 2)), beyond]
    # Kept as rows of one table, the four gathers and their sum fuse into a single pass.
    terms = []
    for x, y in np.ndindex(2, 2):
        found, inside = _look_up(maps, corner.astype(int) + np.array([x, y]))
        terms.append(found * (shares[x][:, :1] * shares[y][:, 1:] * inside).astype(maps.dtype))
    return sum(terms[1:], terms[0]).reshape(*points.shape[:-1], -1)


def sample_nearest(maps: Shaped[Array, "b size size c"], points: Float[Array, "b *n 2"]) -> Array:
    """The cell under each point, zero outside the map. Labels cannot be blended."""
    found, inside = _look_up(maps, jnp.floor((points + 1) * maps.shape[1] / 2).astype(int))
    return jnp.where(inside, found, 0).reshape(*points.shape[:-1], -1)


def _look_up(maps: Array, cells: Array) -> tuple[Shaped[Array, "n c"], Bool[Array, "n 1"]]:
    count, size = maps.shape[:2]
    x, y = cells[..., 0], cells[..., 1]
    row = (np.arange(count).reshape(-1, *[1] * (x.ndim - 1)) * size + y) * size + x
    inside = (jnp.minimum(x, y) >= 0) & (jnp.maximum(x, y) < size)
    found = jnp.take(maps.reshape(-1, maps.shape[-1]), row.ravel(), axis=0, mode="clip")
    return found, inside.reshape(-1, 1)
