"""The points that the heatmaps find, and how a heatmap is read."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from danet_jax import roi
from hmr_core.example import Example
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


def log_beliefs(heatmaps: Float[Array, "b size size k"]) -> Float[Array, "b k size*size+1"]:
    """The log-probability of each cell and, last, that the point is outside the crop."""
    logits = HEATMAP_SHARPNESS * _rows(heatmaps)
    return jax.nn.log_softmax(jnp.pad(logits, ((0, 0), (0, 0), (0, 1))))


def locate(
    heatmaps: Float[Array, "b size size k"], depths: Float[Array, "b size size k"] | None = None
) -> Landmarks:
    """The mean round each map's peak. The whole map's would fall between two candidates."""
    size = heatmaps.shape[1]
    cells = roi.cell_centres(size).reshape(-1, 2)
    beliefs = jax.lax.stop_gradient(log_beliefs(heatmaps)[..., :-1])
    peak = jnp.asarray(cells)[beliefs.argmax(axis=-1)]
    squares = sum((cells[:, axis] - peak[..., axis, None]) ** 2 for axis in range(2))
    near = beliefs - jnp.square(squares * np.float32(size / 2 / _PEAK_RADIUS) ** 2)
    weights = jax.nn.softmax(near)
    return Landmarks(
        positions=jnp.einsum("bkn,nc->bkc", weights, cells, precision="highest"),
        depths=None if depths is None else jnp.sum(weights * _rows(depths), axis=-1),
        confidences=jnp.exp(near).sum(axis=-1),
    )


def _rows(maps: Float[Array, "b size size k"]) -> Float[Array, "b k size*size"]:
    return jax.lax.collapse(maps, 1, 3).mT
