"""Gives a body the charts and keypoints that its file lacks, from another body that has them."""

import dataclasses

import jax
import numpy as np
import scipy

from smpl_jax.body import NUM_BETAS, Body, Charts, Skin
from smpl_jax.posing import forward_joints

_VERTICES_PER_KEYPOINT = 4


def complete(body: Body, donor: Body) -> Body:
    """Copy what is missing from the nearest points of the donor, with the skeletons lined up.

    The result approximates the donor's conventions. It is not DensePose's chart of SMPL, nor
    Human3.6M's regressor.
    """
    own, other = jax.device_get((body, donor))
    shifts = other.joint_basis[0] - own.joint_basis[0]
    points = np.asarray(body.template) + own.skin.weights.T @ shifts
    if own.charts is None and other.charts is not None:
        triangles = np.asarray(donor.template)[other.faces]
        own = dataclasses.replace(own, charts=_charts(points[own.faces], triangles, other.charts))
    if set(donor.keypoint_names) - set(own.keypoint_names):
        own = _with_keypoints(own, points, donor)
    return jax.device_put(own)


def _charts(triangles: np.ndarray, donor_triangles: np.ndarray, charts: Charts) -> Charts:
    part = charts.face_part[
        scipy.spatial.KDTree(donor_triangles.mean(axis=1)).query(triangles.mean(axis=1))[1]
    ]
    uv = np.zeros((len(triangles), 3, 2), np.float32)
    for number in np.unique(part):
        theirs = charts.face_part == number
        corners = scipy.spatial.KDTree(donor_triangles[theirs].reshape(-1, 3))
        nearest = corners.query(triangles[part == number])[1]
        uv[part == number] = charts.face_uv[theirs].reshape(-1, 2)[nearest]
    return Charts(part, jax.device_put(uv))


def _with_keypoints(body: Body, points: np.ndarray, donor: Body) -> Body:
    rest = forward_joints(donor, np.zeros((24, 3)), np.zeros(NUM_BETAS)).keypoints
    nearest = scipy.spatial.KDTree(points).query(rest, _VERTICES_PER_KEYPOINT)[1].ravel()
    borrowed = np.eye(len(rest)).repeat(_VERTICES_PER_KEYPOINT, axis=1) / _VERTICES_PER_KEYPOINT
    width = body.keypoint_regressor.shape[1]
    rows = dict(zip(donor.keypoint_names, np.pad(borrowed, ((0, 0), (width, 0))), strict=True))
    kept = np.pad(body.keypoint_regressor, ((0, 0), (0, len(nearest))))
    rows.update(zip(body.keypoint_names, kept, strict=True))
    landmarks: Skin = jax.tree.map(
        lambda old, every: np.hstack([old, every[:, nearest]]), body.landmarks, body.skin
    )
    return dataclasses.replace(
        body,
        landmarks=landmarks,
        landmark_vertices=jax.device_put(np.hstack([body.landmark_vertices, nearest], dtype="i4")),
        keypoint_regressor=jax.device_put(np.array(list(rows.values()), np.float32)),
        keypoint_names=tuple(rows),
    )
