"""Refinement at prediction time: a few fitter steps onto the network's own landmarks and map."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.spatial
from jaxtyping import Array, Float, Int

from hmr_core.lens import Lens
from hmr_core.prediction import LANDMARKS, PIVOTS, Prediction, landmarks_of, rooted_mesh
from smpl_jax import Body, InputError, fitting, parts, prior, root_joint, rotations

_OPTIONS = fitting.Options(steps=5, prior=0.1, shape_prior=0.5, stay=4.0, outlier=3.0, loosen=1.0)
# The errors to expect, in metres. Landmarks are surest where people label them.
_LANDMARK_ERROR, _DEPTH_ERROR, _SURFACE_ERROR = 0.015, 0.03, 0.3
_FREE_VERTEX_ERROR = 0.03
_FAINT = 0.16  # A leg that is found less surely starts to count as unseen.
_UP = np.array([0, 1, 0], np.float32)
_LEGS = np.array(
    [
        [LANDMARKS.index(f"{side}_{x}") for x in ("hip", "knee", "ankle")]
        for side in ("left", "right")
    ]
)
_SURFACE_POINTS, _CHART_CELLS = 48, 16


class Knowledge(NamedTuple):
    """What refinement knows about bodies. `vertex_at` is indexed by part, V and U."""

    body: Body
    pose_prior: prior.PosePrior
    vertex_at: Int[Array, "25 cells cells"]


def knowledge(body: Body) -> Knowledge:
    """Find the vertex nearest each cell of each chart."""
    assert body.charts is not None
    faces, (face_part, face_uv) = np.asarray(body.faces), jax.tree.leaves(body.charts)
    cells = (np.indices((_CHART_CELLS, _CHART_CELLS)).T + 0.5) / _CHART_CELLS
    table = np.zeros((parts.NUM_PARTS + 1, _CHART_CELLS, _CHART_CELLS), np.int32)
    for part in np.unique(face_part):
        own = np.asarray(face_part) == part
        nearest = scipy.spatial.KDTree(np.asarray(face_uv)[own].reshape(-1, 2)).query(cells)[1]
        table[part] = faces[own].ravel()[nearest]
    return Knowledge(body, prior.load(), jnp.asarray(table))


def with_parameters(prediction: Prediction, known: Knowledge) -> Prediction:
    """A mesh whose vertices were moved freely, as the body that is nearest to it."""
    if not (start := prediction.extractor):
        return prediction
    assert start.pose is not None and start.betas is not None
    body, rows = known.body, known.vertex_at[1:, 4::8, 4::8].ravel()  # Four on each part.
    targets = [
        fitting.on_vertices(rows, prediction.vertices[:, rows], _FREE_VERTEX_ERROR),
        fitting.on_named(body, body.keypoint_names, prediction.keypoints, _FREE_VERTEX_ERROR / 4),
    ]

    root = functools.partial(root_joint, body)
    first = fitting.Fit(
        start.pose, start.betas, start.camera, -root(start.betas), start.camera[:, 0]
    )
    fit = fitting.fit(body, known.pose_prior, targets, first, _OPTIONS._replace(stay=2.0))
    camera = prediction.camera.at[:, 1:].add((root(fit.betas) + fit.translation)[:, :2])
    return _fitted(prediction._replace(extractor=None), fit._replace(camera=camera), body)


@jax.jit
def refine(prediction: Prediction, known: Knowledge, lens: Lens | None = None) -> Prediction:
    """The prediction, with its mesh and camera moved to agree with what the network saw.

    With a `lens`, the result is for that pinhole camera instead of the weak-perspective one.
    """
    prediction, seen, body = with_parameters(prediction, known), prediction.landmarks, known.body
    if seen is None or prediction.pose is None or prediction.betas is None:
        raise InputError("This method finds no landmarks to refine with. Set refine to False.")
    scale, names = prediction.camera[:, :1, None], LANDMARKS[: seen.positions.shape[1]]
    doubt = 1 / (seen.confidences[..., None] + 1e-6)
    on_landmarks = functools.partial(fitting.on_named, body, names, pivots=PIVOTS)
    targets = [on_landmarks(seen.positions, _LANDMARK_ERROR * scale * doubt)]
    if prediction.uvi is not None:
        vertices, positions = _surface_points(prediction.uvi, known.vertex_at)
        targets.append(fitting.on_vertices(vertices, positions, _SURFACE_ERROR * scale))
    if lens:
        targets = [t.through(lens.straighten(t.positions), lens.inverse_focal) for t in targets]
    # The picture says little of depth, so that stays near what the network made of it.
    pose = _with_unseen_legs_down(prediction.pose, seen.confidences)
    guessed = landmarks_of(
        rooted_mesh(body, rotations.axis_angle_to_matrix(pose), prediction.betas)
    )
    targets.append(
        on_landmarks(guessed[:, : len(names)], _DEPTH_ERROR * np.array([np.inf, np.inf, 1]))
    )

    zeros = jnp.zeros_like(prediction.camera)
    start = fitting.Fit(pose, prediction.betas, prediction.camera, zeros, zeros[:, 0])
    return _fitted(prediction, fitting.fit(body, known.pose_prior, targets, start, _OPTIONS), body)


def _with_unseen_legs_down(pose: Float[Array, "b 24 3"], confidences: Array) -> Array:
    """The network gives them an athlete's bend, but people cut off in photos mostly stand."""
    down = rotations.axis_angle_to_matrix(pose[:, 0])[:, 1]  # The camera's, in the pelvis's axes.
    hanging = jnp.zeros_like(pose[:, _LEGS]).at[:, :, 0].set(jnp.cross(down, _UP)[:, None])
    surest = confidences[:, _LEGS[:, 1:]].max(axis=-1)
    unseen = jnp.clip(2 - 2 * surest / _FAINT, 0, 1)[..., None, None]
    return pose.at[:, _LEGS].add(unseen * (hanging - pose[:, _LEGS]))


def _fitted(prediction: Prediction, fit: fitting.Fit, body: Body) -> Prediction:
    mesh = rooted_mesh(body, rotations.axis_angle_to_matrix(fit.pose), fit.betas)
    return prediction._replace(
        vertices=mesh.vertices,
        keypoints=mesh.keypoints,
        camera=fit.camera,
        pose=fit.pose,
        betas=fit.betas,
    )


def _surface_points(
    uvi: Float[Array, "b size size 3"], vertex_at: Array
) -> tuple[Int[Array, "b n"], Float[Array, "b n 2"]]:
    """The vertices under evenly spread cells of the person, and where those are; NaN if none."""
    size, cells = uvi.shape[1], jax.lax.collapse(uvi, 1, 3)
    passed = jnp.cumsum(cells[..., 2] > 0, axis=-1)
    ranks = passed[:, -1:] * (np.arange(_SURFACE_POINTS) + 0.5) / _SURFACE_POINTS
    chosen = jnp.sum(passed[:, None] < ranks[..., None], axis=-1)
    u, v, part = jnp.unstack(jnp.take_along_axis(cells, chosen[..., None], axis=1), axis=-1)
    column, row = (jnp.minimum(x * _CHART_CELLS, _CHART_CELLS - 1).astype(int) for x in (u, v))
    positions = (2 * jnp.stack([chosen % size, chosen // size], axis=-1) + 1) / size - 1
    return vertex_at[part.astype(int), row, column], jnp.where(part[..., None], positions, np.nan)
