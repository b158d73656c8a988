"""Makes labelled landmarks as imperfect as a network's, to train what follows without images."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from hmr_core import landmarks
from hmr_core.example import Example
from hmr_core.prediction import LANDMARKS, Landmarks, landmarks_of
from smpl_jax import Posed, joints
from smpl_jax.precision import matmul

# These and the numbers in `_disturb_points` follow the errors of a half-trained estimator.
_CHILD_OF = np.tril(np.equal.outer(landmarks.PARENTS, range(len(LANDMARKS))), -1)
_INHERITS = np.linalg.inv(np.eye(len(LANDMARKS)) - _CHILD_OF).astype(np.float32)
_IS_LIMB_END = [name.endswith(("knee", "ankle", "elbow", "wrist")) for name in LANDMARKS]
_WOBBLE = np.where(_IS_LIMB_END, 1, 0.35).astype(np.float32)
_MIRROR = joints.mirror_indices(LANDMARKS)


def disturbed(batch: Example, truth: Posed, keys: PRNGKeyArray) -> Landmarks:
    """What heatmaps might have found."""
    positions, _ = landmarks.labelled(truth, batch)
    scales, depths = jnp.asarray(batch.camera)[:, 0], landmarks_of(truth)[..., 2]
    return jax.vmap(_disturb_points)(keys, positions, depths, scales)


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
