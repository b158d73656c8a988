"""Fits bodies to photos that have only 2D keypoints. Other models' guesses supply the depth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

import smpl_jax
from hmr_core.example import AnyArray, Example
from hmr_core.prediction import PIVOTS
from smpl_jax import Body, cameras, fitting, joints, limits
from smpl_jax.prior import PosePrior

# Lengths in the picture are shares of the person's size: the longer side round their keypoints.
AGREEMENT = 0.08
"""How near a point must be to its label."""
KEPT_ERROR = 0.04
"""The largest mean distance from the labels at which a fit is kept."""

_LABEL_ERROR, _HINT_ERROR, _DEPTH_ERROR = 0.02, 0.025, 0.08
_LIMBS = joints.indices(joints.LIMBS, joints.KEYPOINTS)
_MIRROR = joints.mirror_indices(joints.KEYPOINTS)
_LEGS, _ARMS = np.split(np.arange(len(joints.LIMBS)), 2)
_OPTIONS = fitting.Options(steps=16, prior=0.2, shape_prior=2.0, straight_knees=2.0, outlier=2.0)


class Hint(NamedTuple):
    """A model's joints for each example, NaN where it has none. They include `joints.LIMBS`."""

    names: Sequence[str]
    in_crop: Float[np.ndarray, "b k 2"]
    in_space: Float[np.ndarray, "b k 3"]

    @property
    def limbs(self) -> Float[np.ndarray, "b 12 2"]:
        """The limb joints in the crop."""
        return self.in_crop[:, joints.indices(joints.LIMBS, self.names)]


def label(batch: Example, hints: Sequence[Hint], body: Body, prior: PosePrior) -> Example:
    """The batch, with body parameters and 3D keypoints wherever the fit is good.

    That is where a hint agrees with the labels, the fit is within `KEPT_ERROR` of them on
    average, and no knee or elbow is bent backwards.
    """
    batch = _mend_sides(batch, hints)
    labels, size = _labels(batch)
    targets = [fitting.on_named(body, joints.KEYPOINTS, labels, _LABEL_ERROR * size[..., None])]
    hinted = np.zeros(len(labels), bool)
    for hint in hints:
        trusted = _trusted(hint, labels, size)[..., None]
        hinted |= trusted.any(axis=(1, 2))
        hips = hint.in_space[:, joints.indices(("left_hip", "right_hip"), hint.names)]
        for points, error in (
            (hint.in_crop, _HINT_ERROR * size[..., None]),
            (hint.in_space - hips.mean(axis=1, keepdims=True), _DEPTH_ERROR),
        ):
            kept = np.where(trusted, points, np.nan)
            targets.append(fitting.on_named(body, hint.names, kept, error, PIVOTS))

    fit = fitting.fit(body, prior, targets, options=_OPTIONS)
    posed = smpl_jax.forward_joints(body, fit.pose, fit.betas)
    keypoints = posed.keypoints - posed.joints[:, :1]
    error = _mean_distance(
        np.asarray(cameras.weak_perspective(keypoints, fit.camera)), labels, size
    )
    sound = np.asarray(limits.flexion(body, fit.pose)).min(axis=-1) > np.radians(-10)
    good = hinted & (error <= KEPT_ERROR) & sound

    def where_good(values: AnyArray) -> np.ndarray:
        return np.where(good, np.asarray(values).T, 0).T

    return batch._replace(
        keypoints_3d=where_good(keypoints),
        has_keypoints_3d=np.repeat(good[:, None], len(joints.KEYPOINTS), axis=1),
        pose=where_good(fit.pose),
        betas=where_good(fit.betas),
        camera=where_good(fit.camera),
        has_body=good,
    )


def _labels(batch: Example) -> tuple[Float[np.ndarray, "b 24 2"], Float[np.ndarray, "b 1"]]:
    """The keypoints, NaN where unlabelled, and each person's size."""
    labels = np.where(batch.has_keypoints_2d[..., None], batch.keypoints_2d, np.nan)
    extent = np.fmax.reduce(labels, axis=1) - np.fmin.reduce(labels, axis=1)
    return labels, np.fmax(extent.max(axis=-1, keepdims=True), 1e-3)


def _mean_distance(points: np.ndarray, labels: np.ndarray, size: np.ndarray) -> np.ndarray:
    """NaN if no pair is whole. One wild label must not outweigh the rest, so each is capped."""
    distances = np.minimum(np.linalg.norm(points - labels, axis=-1) / size, 2.5 * AGREEMENT)
    return np.ma.masked_invalid(distances).mean(axis=-1).filled(np.nan)


def _trusted(hint: Hint, labels: np.ndarray, size: np.ndarray) -> Bool[np.ndarray, "b k"]:
    """The points of a hint that agrees on the whole, but for those on a limb that it got wrong."""
    limbs = labels[:, _LIMBS]
    agrees = _mean_distance(hint.limbs, limbs, size) < AGREEMENT
    wrong = np.linalg.norm(hint.limbs - limbs, axis=-1) / size > 1.5 * AGREEMENT
    judges = [name.replace("hand", "wrist").replace("foot", "ankle") for name in hint.names]
    return agrees[:, None] & ~(wrong @ np.equal.outer(joints.LIMBS, judges))


def _mend_sides(batch: Example, hints: Sequence[Hint]) -> Example:
    """Exchange the labels of left and right arms or legs where two models both say so."""
    if len(hints) < 2:
        return batch
    labels, size = _labels(batch)
    order = np.tile(np.arange(len(joints.KEYPOINTS)), (len(labels), 1))
    for limbs in (_LEGS, _ARMS):
        rows, swap = _LIMBS[limbs], np.ones(len(labels), bool)
        for hint in hints:
            given, swapped = (
                _mean_distance(hint.limbs[:, limbs], labels[:, chosen], size)
                for chosen in (rows, _MIRROR[rows])
            )
            swap &= swapped < np.minimum(AGREEMENT, 0.6 * given)
        order[np.ix_(swap, rows)] = _MIRROR[rows]
    return batch._replace(
        keypoints_2d=np.take_along_axis(batch.keypoints_2d, order[..., None], axis=1),
        has_keypoints_2d=np.take_along_axis(batch.has_keypoints_2d, order, axis=1),
    )
