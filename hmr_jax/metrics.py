"""Errors of each sample, in float64. Lengths come back in the units that they went in."""

import numpy as np
from jaxtyping import Float

from smpl_jax import joints

_TORSO = joints.indices(("right_hip", "left_shoulder"), joints.LIMBS)


def distances(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The distance between each pair of points."""
    return np.linalg.norm(np.subtract(predicted, true, dtype=float), axis=-1)


def align(
    predicted: Float[np.ndarray, "b n 3"], true: Float[np.ndarray, "b n 3"]
) -> Float[np.ndarray, "b n 3"]:
    """Procrustes: scale, rotate and move the prediction onto the truth, with no reflection."""
    centre = true.mean(axis=-2, keepdims=True, dtype=float)
    source = predicted - predicted.mean(axis=-2, keepdims=True, dtype=float)
    left, spread, right = np.linalg.svd(source.swapaxes(-1, -2) @ (true - centre))
    signs = np.ones_like(spread)
    signs[..., -1] = np.sign(np.linalg.det(left @ right))
    scale = np.sum(spread * signs, axis=-1) / np.maximum(np.sum(source**2, axis=(-1, -2)), 1e-30)
    return scale[..., None, None] * source @ (left * signs[..., None, :]) @ right + centre


def pck_3d(millimetres: Float[np.ndarray, "b n"]) -> Float[np.ndarray, " b"]:
    """The share of joints closer than 150 mm."""
    return np.mean(millimetres < 150, axis=-1)


def auc(millimetres: Float[np.ndarray, "b n"]) -> Float[np.ndarray, " b"]:
    """That share, averaged over the thresholds 0, 5, ..., 150 mm. A perfect result is 30/31."""
    return np.mean(millimetres[..., None] < np.arange(0, 151, 5), axis=(-1, -2))


def pck_2d(
    predicted: Float[np.ndarray, "b 12 2"], true: Float[np.ndarray, "b 12 2"]
) -> Float[np.ndarray, " b"]:
    """The share of `joints.LIMBS` within 0.2 of the true `torso`."""
    return np.mean(distances(predicted, true) <= 0.2 * torso(true)[:, None], axis=-1)


def torso(limbs: Float[np.ndarray, "b 12 2"]) -> Float[np.ndarray, " b"]:
    """The distance from right hip to left shoulder."""
    return distances(limbs[:, _TORSO[0]], limbs[:, _TORSO[1]])
