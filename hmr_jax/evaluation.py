"""Scores a model, and the training set's mean beside it, on every sample exactly once."""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hmr_core.example import Example
from hmr_core.losses import has_centred_keypoints, true_mesh
from hmr_core.prediction import Prediction, hip_centre
from hmr_jax.protocols import Points, Protocol
from smpl_jax import Body, cameras, joints, root_joint, rotations

MeanLabels = dict[str, Any]
"""The mean of each label, as lists. It holds nothing cut from the body, so a run can store it."""


Scores = dict[str, dict[str, np.ndarray]]
"""For each part of a report and each metric, a value for each sample."""


def evaluate(
    predict: Callable[[np.ndarray], Prediction],
    batches: Iterable[Example],
    protocol: Protocol,
    mean: MeanLabels,
    body: Body,
    refine: Callable[[Prediction], Prediction] | None = None,
    regressor: np.ndarray | None = None,
) -> Scores:
    """The parts `metrics` and `mean_pose`, any `extractor`, and with `refine` also `refined`."""

    def points(prediction: Prediction) -> Points:
        found = jax.device_get(_predicted_points(prediction, body))
        if regressor is None or not protocol.regressed:
            return found
        return found._replace(keypoints_3d=regress(regressor, found.vertices))

    def pair(batch: Example) -> tuple[dict[str, Points], Points]:
        constant = {k: np.array([v] * len(batch.image), np.float32) for k, v in mean.items()}
        prediction = predict(np.asarray(batch.image))
        answers = {"metrics": points(prediction)}
        answers |= {"extractor": points(prediction.extractor)} if prediction.extractor else {}
        answers["mean_pose"] = labelled_points(batch._replace(**constant), body)
        answers |= {"refined": points(refine(prediction))} if refine else {}
        return answers, labelled_points(batch, body)

    return per_sample(map(pair, batches), protocol)


def per_sample(pairs: Iterable[tuple[dict[str, Points], Points]], protocol: Protocol) -> Scores:
    """From each batch's answers, by part, and its truth."""
    scores: Any = collections.defaultdict(lambda: collections.defaultdict(list))
    for answers, true in pairs:
        for part, points in answers.items():
            own = scores[part]
            for name, values in protocol.score(points, true).items():
                own[name].append(values)
    return {part: {k: np.concatenate(v) for k, v in own.items()} for part, own in scores.items()}


def summarize(scores: Scores, protocol: Protocol, names: Sequence[str]) -> dict[str, Any]:
    """Means over all samples and, if the protocol has groups, the model's over each of them."""

    def means(part: str, rows: Any) -> dict[str, float]:
        return {name: float(values[rows].mean()) for name, values in scores[part].items()}

    result = {"samples": len(names), **{part: means(part, np.s_[:]) for part in scores}}
    if protocol.groups:
        groups = np.array([name.partition("/")[0] for name in names])
        members = {str(group): groups == group for group in np.unique(groups)}
        each = {k: {"samples": int(x.sum()), **means("metrics", x)} for k, x in members.items()}
        result[f"by_{protocol.groups}"] = each
    return result


def regress(regressor: np.ndarray, vertices: Any) -> np.ndarray:
    """Human3.6M's joints, in their places among `joints.KEYPOINTS`."""
    return joints.remap(regressor @ vertices, joints.H36M, joints.KEYPOINTS)


def labelled_points(batch: Example, body: Body) -> Points:
    """The truth."""
    return jax.device_get(
        _labelled_points(batch._replace(image=np.zeros(0), uvi=np.zeros(0)), body)
    )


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
def _labelled_points(batch: Any, body: Body) -> Points:
    mesh = true_mesh(batch, body)
    keypoints = batch.keypoints_3d - hip_centre(batch.keypoints_3d) + hip_centre(mesh.keypoints)
    fields: Any = (batch.keypoints_2d, keypoints, mesh.vertices, _origin(batch.betas, body))
    return Points(*fields)


@jax.jit
def _predicted_points(prediction: Any, body: Body) -> Points:
    in_crop: Any = cameras.weak_perspective(prediction.keypoints, prediction.camera)
    origin = None if prediction.betas is None else _origin(prediction.betas, body)
    return Points(in_crop, prediction.keypoints, prediction.vertices, origin)


def _origin(betas: jax.Array, body: Body) -> Any:
    """Seen from the root joint."""
    return -root_joint(body, betas)[:, None]
