"""Scores a model, and the training set's mean beside it, on every sample exactly once."""

import collections
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hmr_core.example import Example
from hmr_core.losses import has_centred_keypoints, true_mesh
from hmr_core.prediction import Prediction, hip_centre
from hmr_jax.protocols import Points, Protocol
from smpl_jax import Body, cameras, rotations

MeanLabels = dict[str, Any]
"""The mean of each label, as lists. It holds nothing cut from the body, so a run can store it."""


def evaluate(
    predict: Callable[[np.ndarray], Prediction],
    batches: Iterable[Example],
    protocol: Protocol,
    mean: MeanLabels,
    body: Body,
    refine: Callable[[Prediction], Prediction] | None = None,
) -> dict[str, Any]:
    """A report's `samples`, `metrics` and `mean_pose`, and with `refine` also `refined`."""
    scores: Any = collections.defaultdict(lambda: collections.defaultdict(list))
    samples = 0
    for batch in batches:
        count = len(batch.image)
        samples += count
        constant = {k: np.array([v] * count, np.float32) for k, v in mean.items()}
        true, baseline = (_labelled_points(x, body) for x in (batch, batch._replace(**constant)))
        prediction = predict(np.asarray(batch.image))
        answers = {"metrics": _predicted_points(prediction), "mean_pose": baseline}
        if refine:
            answers["refined"] = _predicted_points(refine(prediction))
        for part, points in answers.items():
            for name, values in protocol.score(
                *(Points(*jax.device_get(x)) for x in (points, true))
            ).items():
                scores[part][name].extend(values)
    means = {part: {k: float(np.mean(v)) for k, v in own.items()} for part, own in scores.items()}
    return {"samples": samples, **means}


def mean_labels(batches: Iterable[Example]) -> MeanLabels:
    """Average each label over the examples that have it."""
    labels = (batch._replace(image=batch.image[:, :0], uvi=batch.uvi[:, :0]) for batch in batches)
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), *labels)
    return {name: value.tolist() for name, value in _mean_labels(joined).items()}


@jax.jit
def _mean_labels(batch: Example) -> dict[str, jax.Array]:
    def mean(values: Any, known: Any) -> jax.Array:
        weights = known.reshape(*known.shape, *[1] * (values.ndim - known.ndim))
        return jnp.sum(values * weights, axis=0) / jnp.maximum(weights.sum(axis=0), 1)

    keypoints = jnp.asarray(batch.keypoints_3d)
    matrices = mean(rotations.axis_angle_to_matrix(jnp.asarray(batch.pose)), batch.has_body)
    return {
        "keypoints_2d": mean(batch.keypoints_2d, batch.has_keypoints_2d),
        "keypoints_3d": mean(keypoints - hip_centre(keypoints), has_centred_keypoints(batch)),
        "pose": rotations.matrix_to_axis_angle(rotations.nearest_rotation(matrices)),
        "betas": mean(batch.betas, batch.has_body),
    }


@jax.jit
def _labelled_points(batch: Example, body: Body) -> tuple[Any, ...]:
    mesh, keypoints = true_mesh(batch, body), jnp.asarray(batch.keypoints_3d)
    vertices = mesh.vertices - hip_centre(mesh.keypoints)
    return batch.keypoints_2d, keypoints - hip_centre(keypoints), vertices


@jax.jit
def _predicted_points(prediction: Prediction) -> tuple[Any, ...]:
    centre = hip_centre(prediction.keypoints)
    in_crop = cameras.weak_perspective(prediction.keypoints, prediction.camera)
    return in_crop, prediction.keypoints - centre, prediction.vertices - centre
