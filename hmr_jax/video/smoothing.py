"""Gives each track one shape, and smooths its motion with no lag."""

import dataclasses

import numpy as np
import scipy.linalg
import scipy.sparse
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from hmr_jax.people import People

# Hertz at which half of a motion is kept. Distance is far less sure than anything else.
_FASTEST, _DISTANCE = 4.0, 0.4
_SHARE_OF_RATE = 0.2  # A slow video needs a lower limit, or all of its noise would pass.
_BLUNDER = 0.2  # A quaternion's distance from the smooth one at which a frame counts half.


def steady(people: People, smooth: bool) -> People:
    """One shape for each track and, with `smooth`, smooth rotations and translation."""
    pose, betas = people.pose.copy(), people.betas.copy()
    tracks = [np.flatnonzero(people.track == track) for track in np.unique(people.track)]
    for rows in tracks:
        betas[rows] = np.median(betas[rows], axis=0)
    shaped = _in_the_same_place(dataclasses.replace(people, betas=betas), people)
    if not smooth:
        return shaped

    cutoff = min(_FASTEST, _SHARE_OF_RATE * people.frame_rate)
    roots = shaped.joints[:, 0].astype(float)
    moved = roots.copy()
    for rows in tracks:
        time, root = people.time[rows], roots[rows]
        pose[rows], weights = _smooth_pose(time, pose[rows], cutoff)
        # Along the line of sight and across it, so that the mesh stays on the person.
        across = low_pass(time, root[:, :2] / root[:, 2:], cutoff, weights)
        distance = np.exp(low_pass(time, np.log(root[:, 2:]), _DISTANCE, weights))
        moved[rows] = np.hstack([across * distance, distance])
    translation = (shaped.translation + moved - roots).astype(np.float32)
    return dataclasses.replace(shaped, pose=pose, translation=translation)


def low_pass(
    time: Float[np.ndarray, " n"],
    values: Float[np.ndarray, "n d"],
    cutoff: float,
    weights: Float[np.ndarray, " n"],
) -> Float[np.ndarray, "n d"]:
    """Whittaker's smoother: near the values, with little acceleration. Times may be uneven."""
    if len(time) < 3:
        return values
    steps = np.diff(time)
    before, after = 1 / steps[:-1], 1 / steps[1:]
    bends = scipy.sparse.diags_array(
        [before, -before - after, after], offsets=[0, 1, 2], shape=(len(time) - 2, len(time))
    )
    stiffness = 2 / (steps[:-1] + steps[1:]) / np.median(steps) / (2 * np.pi * cutoff) ** 4
    system = scipy.sparse.diags_array(weights) + bends.T @ (bends * stiffness[:, None])
    bands = np.array([np.pad(system.diagonal(k), (k, 0)) for k in (2, 1, 0)])
    return scipy.linalg.solveh_banded(bands, weights[:, None] * values)


def _smooth_pose(
    time: np.ndarray, pose: Float[np.ndarray, "n 24 3"], cutoff: float
) -> tuple[np.ndarray, Float[np.ndarray, " n"]]:
    """With a weight for each frame, which is low where the whole body was turned wrongly."""
    quaternions = Rotation.from_rotvec(pose.reshape(-1, 3)).as_quat().reshape(-1, 24, 4)
    # These products are the same for both signs of a quaternion, so no frame can flip the rest.
    products = (quaternions[..., None] * quaternions[..., None, :]).reshape(len(pose), -1)
    weights = np.ones(len(pose))
    for _ in range(3):
        root = low_pass(time, products[:, :16], cutoff / 2, weights)
        weights = 1 / (1 + np.sum((root - products[:, :16]) ** 2, axis=-1) / 2 / _BLUNDER**2) ** 2
    smooth = low_pass(time, products, cutoff, weights).reshape(-1, 4, 4)
    nearest = np.linalg.eigh(smooth)[1][..., -1]
    return Rotation.from_quat(nearest).as_rotvec().reshape(pose.shape), weights


def _in_the_same_place(changed: People, original: People) -> People:
    """Move bodies of another size along their lines of sight, until they look as large."""
    new, old = (x.joints - x.joints[:, :1] for x in (changed, original))
    scale = np.sum(new * old, axis=(1, 2)) / np.sum(old * old, axis=(1, 2))
    shift = scale[:, None] * original.joints.mean(axis=1) - changed.joints.mean(axis=1)
    return dataclasses.replace(changed, translation=changed.translation + shift)
