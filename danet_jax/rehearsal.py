"""Makes labels as imperfect as the first stage's estimates, to train the second without images."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from danet_jax import joint_tables as tables
from danet_jax import roi
from danet_jax.settings import Settings
from danet_jax.uvi_estimator import Estimates, UviMaps, windows_on
from hmr_core import crops, landmark_errors, landmarks
from hmr_core.example import AnyArray, Example, unpack_uvi
from hmr_core.prediction import LANDMARKS
from smpl_jax import Posed, parts


def estimates(batch: Example, truth: Posed, keys: PRNGKeyArray, settings: Settings) -> Estimates:
    """What the first stage might have found. No loss on it can be trained from these."""
    point_keys, map_keys, partial_keys = jax.vmap(lambda key: jax.random.split(key, 3))(keys).T
    seen = landmark_errors.disturbed(batch, truth, point_keys)
    uvi, classes = jnp.asarray(unpack_uvi(batch.uvi)), np.arange(parts.NUM_PARTS + 1)
    if settings.learn_windows:  # Their sizes are learnt from the true maps and joints.
        centres = landmarks.labelled(truth, batch)[0][:, : tables.NUM_JOINTS]
        is_part = uvi[..., 2:].round() == classes
        whole = UviMaps(uvi[..., :1] * is_part, uvi[..., 1:2] * is_part, 20.0 * is_part)
    else:
        centres = seen.positions[:, : tables.NUM_JOINTS]
        uvi = roi.sample_nearest(uvi, jax.vmap(_warped_cells, (0, None))(map_keys, uvi.shape[1]))
        whole = jax.vmap(_soften, (0, 0, None))(map_keys, uvi, classes)
    windows = windows_on(whole, centres, tables.ALPHA_BETA, settings, keys)
    cut = roi.sample_nearest(uvi, roi.window_points(windows, settings.window_size))
    window_keys = jax.vmap(lambda key: jax.random.split(key, tables.NUM_JOINTS))(partial_keys)
    partial = jax.vmap(jax.vmap(_soften), (0, 0, None))(window_keys, cut, tables.PARTIAL_PARTS)

    points = len(LANDMARKS) if settings.lifter else tables.NUM_JOINTS
    coarse, heatmaps = (jnp.zeros((*uvi.shape[:3], n)) for n in (parts.COARSE.max() + 1, points))
    return Estimates(
        whole, coarse, heatmaps, centres, windows, partial, seen if settings.lifter else None
    )


def _warped_cells(key: PRNGKeyArray, size: int) -> Float[Array, "size size 2"]:
    """Smoothly displaced cell centres. Those in a random disc are sent off the map."""
    shift_key, hole_key = jax.random.split(key)
    cells = crops.cell_centres(size)
    shift = jax.image.resize(jax.random.normal(shift_key, (6, 6, 2)), cells.shape, "linear")
    hole = jax.random.uniform(hole_key, (3,), minval=-1)
    hidden = jnp.linalg.norm(cells - hole[:2], axis=-1, keepdims=True) < 0.4 * hole[2]
    return jnp.where(hidden, 2, cells + 0.04 * shift)


def _soften(key: PRNGKeyArray, uvi: Float[Array, "size size 3"], classes: AnyArray) -> UviMaps:
    """Blurred and noisy maps with a channel for each of the classes, the background first."""
    is_part = (uvi[..., 2:].round() == classes).astype(float)
    is_part = is_part.at[..., 0].set(1 - is_part[..., 1:].sum(axis=-1))
    noise_key, doubt_key = jax.random.split(jax.random.fold_in(key, 1))
    blurred = is_part + _blur(is_part)
    doubt = jax.random.normal(doubt_key, classes.shape)
    logits = jnp.where(classes >= 0, jnp.log(blurred + 0.004) + 0.7 * doubt, -1e4)
    uv = 0.5 + 0.6 * (uvi[..., :2] - 0.5) + 0.1 * jax.random.normal(noise_key, uvi[..., :2].shape)
    u, v = (jnp.where(is_part > 0, uv[..., k : k + 1], 0.5) for k in range(2))
    return UviMaps(u, v, logits)


def _blur(maps: Float[Array, "size size c"]) -> Array:
    padded = jnp.pad(maps, ((1, 1), (1, 1), (0, 0)))
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 3
