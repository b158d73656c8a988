"""The points that heatmaps find: how a heatmap is read, and how it is taught."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from hmr_core.crops import cell_centres
from hmr_core.example import Example
from hmr_core.losses import l1, masked_mean
from hmr_core.prediction import HEAD_POINTS, LANDMARKS, Landmarks, landmarks_of
from smpl_jax import Posed, cameras, joints

HEATMAP_SHARPNESS = 10
"""Turns a heatmap whose peak is 1 into logits."""

PARENTS = np.array([0, *joints.PARENTS[1:], *[LANDMARKS.index("head")] * len(HEAD_POINTS)])
"""The landmark that each hangs from. The root is its own."""

_PEAK_RADIUS = 3.5  # Cells.

# A keypoint's label outranks the labelled body, which may be a fit and knows no perspective. It
# stands in for the landmark of its name, and moves the hand or foot beyond it along.
_ANNOTATED = np.isin(LANDMARKS, (*joints.LIMBS, *HEAD_POINTS))
_FOLLOWING = np.array([name.endswith(("hand", "foot")) for name in LANDMARKS])
_LEADERS = [name.replace("hand", "wrist").replace("foot", "ankle") for name in LANDMARKS]
_LEADER = joints.indices(_LEADERS, LANDMARKS)
_LABEL = np.array([joints.KEYPOINTS.index(n) if n in joints.KEYPOINTS else 0 for n in _LEADERS])


def labelled(
    truth: Posed, batch: Example
) -> tuple[Float[Array, "b landmarks 2"], Bool[Array, "b landmarks"]]:
    """Where the labels put each landmark in the crop, and whether they do."""
    target = cameras.weak_perspective(landmarks_of(truth), jnp.asarray(batch.camera))
    marked = jnp.asarray(batch.has_keypoints_2d)[:, _LABEL]
    moved = (marked & (_ANNOTATED | _FOLLOWING))[..., None]
    target += jnp.where(moved, batch.keypoints_2d[:, _LABEL] - target[:, _LEADER], 0)
    return target, (marked & _ANNOTATED) | batch.has_body[:, None]


def log_beliefs(
    heatmaps: Float[Array, "b size size k"], outside: float = 0.0
) -> Float[Array, "b k size*size+1"]:
    """The log-probability of each cell and, last, that the point is outside the crop."""
    logits = HEATMAP_SHARPNESS * _rows(heatmaps)
    return jax.nn.log_softmax(jnp.pad(logits, ((0, 0), (0, 0), (0, 1)), constant_values=outside))


def locate(
    heatmaps: Float[Array, "b size size k"],
    depths: Float[Array, "b size size k"] | None = None,
    outside: float = 0.0,
) -> Landmarks:
    """The mean round each map's peak. The whole map's would fall between two candidates.

    `outside` is added to the log-odds that a point is outside the crop.
    """
    size = heatmaps.shape[1]
    cells = cell_centres(size).reshape(-1, 2)
    beliefs = jax.lax.stop_gradient(log_beliefs(heatmaps, outside)[..., :-1])
    peak = jnp.asarray(cells)[beliefs.argmax(axis=-1)]
    squares = sum((cells[:, axis] - peak[..., axis, None]) ** 2 for axis in range(2))
    near = beliefs - jnp.square(squares * np.float32(size / 2 / _PEAK_RADIUS) ** 2)
    weights = jax.nn.softmax(near)
    return Landmarks(
        positions=jnp.einsum("bkn,nc->bkc", weights, cells, precision="highest"),
        depths=None if depths is None else jnp.sum(weights * _rows(depths), axis=-1),
        confidences=jnp.exp(near).sum(axis=-1),
    )


def camera(mesh: Posed, seen: Landmarks) -> Float[Array, "b 3"]:
    """The camera that puts the mesh on the landmarks. No regressor guesses it as exactly."""
    positions, confidences = jax.lax.stop_gradient((seen.positions, seen.confidences))
    points = landmarks_of(mesh)[:, : positions.shape[1]]
    return cameras.align_weak_perspective(points, positions, confidences**2 + 1e-6)


def losses(
    heatmaps: Float[Array, "b size size k"], seen: Landmarks | None, truth: Posed, batch: Example
) -> dict[str, Float[Array, " b"]]:
    """L1 on the heatmaps; a cross-entropy, which learns faster; and L1 on any depths."""
    size, count = heatmaps.shape[2:]
    target, marked = (x[:, :count] for x in labelled(truth, batch))
    inside = (jnp.abs(target) < 1).all(axis=-1)
    known = marked & inside
    cells_away = (cell_centres(size) - target[:, :, None, None]) * size / 2
    log_bump = -jnp.sum(cells_away**2, axis=-1) / 2
    beliefs = log_beliefs(heatmaps)
    in_a_cell = jnp.sum(jax.nn.softmax(jax.lax.collapse(log_bump, 2)) * beliefs[..., :-1], axis=-1)
    found = {
        "heatmap": l1(jnp.moveaxis(heatmaps, -1, 1), jnp.exp(log_bump), known),
        "heatmap_entropy": masked_mean(-jnp.where(inside, in_a_cell, beliefs[..., -1]), marked),
    }
    if seen and seen.depths is not None:
        errors = seen.depths - landmarks_of(truth)[..., 2]
        known = known & batch.has_body[:, None]
        found["depth"] = l1(errors, 0, known)
        found["bone_depth"] = l1(errors, errors[:, PARENTS], known & known[:, PARENTS])
    return found


def _rows(maps: Float[Array, "b size size k"]) -> Float[Array, "b k size*size"]:
    return jax.lax.collapse(maps, 1, 3).mT
