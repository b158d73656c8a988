"""Makes labels as imperfect as the first stage's estimates, to train the second without images."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from danet_jax import joint_tables as tables
from danet_jax import landmarks, roi
from danet_jax.settings import Settings
from danet_jax.uvi_estimator import Estimates, UviMaps
from hmr_core.example import AnyArray, Example, unpack_uvi
from hmr_core.prediction import LANDMARKS, Landmarks, landmarks_of
from smpl_jax import Posed, joints, parts
from smpl_jax.precision import matmul

# These and the numbers in `_disturb_points` follow the errors of a half-trained estimator.
_CHILD_OF = np.tril(np.equal.outer(landmarks.PARENTS, range(len(LANDMARKS))), -1)
_INHERITS = np.linalg.inv(np.eye(len(LANDMARKS)) - _CHILD_OF).astype(np.float32)
_IS_LIMB_END = [name.endswith(("knee", "ankle", "elbow", "wrist")) for name in LANDMARKS]
_WOBBLE = np.where(_IS_LIMB_END, 1, 0.35).astype(np.float32)
_MIRROR = joints.mirror_indices(LANDMARKS)


def estimates(batch: Example, truth: Posed, keys: PRNGKeyArray, settings: Settings) -> Estimates:
    """What the first stage might have found. No loss on it can be trained from these."""
    point_keys, map_keys, partial_keys = jax.vmap(lambda key: jax.random.split(key, 3))(keys).T
    positions, _ = landmarks.labelled(truth, batch)
    scales, depths = jnp.asarray(batch.camera)[:, 0], landmarks_of(truth)[..., 2]
    seen = jax.vmap(_disturb_points)(point_keys, positions, depths, scales)
    centres = seen.positions[:, : tables.NUM_JOINTS]

    uvi = jnp.asarray(unpack_uvi(batch.uvi))
    uvi = roi.sample_nearest(uvi, jax.vmap(_warped_cells, (0, None))(map_keys, uvi.shape[1]))
    whole = jax.vmap(_soften, (0, 0, None))(map_keys, uvi, np.arange(parts.NUM_PARTS + 1))
    visible = roi.visible_joints(jax.nn.softmax(whole.logits), centres)
    windows = roi.jitter(roi.place_windows(centres, visible), keys)
    cut = roi.sample_nearest(uvi, roi.window_points(windows, settings.window_size))
    window_keys = jax.vmap(lambda key: jax.random.split(key, tables.NUM_JOINTS))(partial_keys)
    partial = jax.vmap(jax.vmap(_soften), (0, 0, None))(window_keys, cut, tables.PARTIAL_PARTS)

    points = len(LANDMARKS) if settings.lifter else tables.NUM_JOINTS
    coarse, heatmaps = (jnp.zeros((*uvi.shape[:3], n)) for n in (parts.COARSE.max() + 1, points))
    return Estimates(
        whole, coarse, heatmaps, centres, windows, partial, seen if settings.lifter else None
    )


def _disturb_points(key: PRNGKeyArray, positions: Array, depths: Array, scale: Array) -> Landmarks:
    """One person's landmarks. Errors are in metres, and larger where the confidence is lower."""
    noise = jax.random.normal(key, (9, len(LANDMARKS)))
    *own, doubt, bone, luck, overconfidence, faint, (difficulty, flatness, pitch, yaw, *_) = noise

    def along_limbs(draws: Array) -> Array:
        return matmul(_INHERITS, (_WOBBLE * draws)[:, None])[:, 0]

    reach = np.sqrt(_INHERITS @ _WOBBLE**2)
    spread = (0.011 + 0.006 * reach) * jnp.exp(0.3 * difficulty + 0.33 * along_limbs(doubt))
    confidences = 0.98 / (1 + (spread * jnp.exp(0.2 * overconfidence) / 0.045) ** 2)
    # The commonest blunder is to find the other side's joint.
    confused = jax.scipy.special.ndtr(along_limbs(luck) / reach) < 0.9 * (1 - confidences) ** 2
    rows = jnp.where(confused, _MIRROR, np.arange(len(LANDMARKS)))
    positions, depths = positions[rows], depths[rows]

    x, y = (positions - positions[0]).T / jnp.maximum(scale, 1e-3)
    slips = 0.05 * along_limbs(bone) * jnp.exp(0.3 * difficulty) + spread * own[2]
    shifts = scale * ((spread + 0.004) * jnp.stack(own[:2])).T
    inside = jnp.abs(positions).max(axis=-1) < 1
    return Landmarks(
        positions=jnp.clip(positions + shifts, -1, 1),
        # An estimator that is unsure of a depth answers nearer the mean.
        depths=depths * (0.78 + 0.14 * flatness) + 0.08 * (pitch * y + yaw * x) + slips,
        confidences=jnp.where(inside, confidences, jnp.minimum(jnp.exp(2 * faint - 5), 0.4)),
    )


def _warped_cells(key: PRNGKeyArray, size: int) -> Float[Array, "size size 2"]:
    """Smoothly displaced cell centres. Those in a random disc are sent off the map."""
    shift_key, hole_key = jax.random.split(key)
    cells = roi.cell_centres(size)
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
