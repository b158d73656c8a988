"""Losses on meshes and keypoints that every method can use.

Each returns one value for each example, zero where the label is missing. Averaging those over
the whole batch gives the same result however the batch is split between devices.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from hmr_core.example import Example
from hmr_core.prediction import hip_centre, rooted_mesh
from smpl_jax import Body, Posed, cameras, joints, rotations


def masked_mean(
    values: Float[Array, "b ..."], mask: Bool[ArrayLike, "b ..."]
) -> Float[Array, " b"]:
    """Each example's mean over the marked entries. `mask` covers the leading axes of `values`."""
    marked = jnp.asarray(mask)
    means = values.mean(axis=tuple(range(marked.ndim, values.ndim)))
    axes = tuple(range(1, marked.ndim))
    return jnp.where(marked, means, 0).sum(axes) / jnp.maximum(marked.sum(axes), 1)


def l1(predicted: Array, target: ArrayLike, mask: ArrayLike) -> Float[Array, " b"]:
    """Mean absolute error over the marked entries."""
    return masked_mean(jnp.abs(predicted - target), mask)


def squared(predicted: Array, target: ArrayLike, mask: ArrayLike) -> Float[Array, " b"]:
    """Mean squared error over the marked entries."""
    return masked_mean((predicted - target) ** 2, mask)


def true_mesh(batch: Example, body: Body) -> Posed:
    """The labelled bodies, measured from their root joints."""
    pose, betas = jnp.asarray(batch.pose), jnp.asarray(batch.betas)
    return rooted_mesh(body, rotations.axis_angle_to_matrix(pose), betas)


def has_centred_keypoints(batch: Example) -> Bool[Array, "b 24"]:
    """The 3D keypoints that can be compared: centring them needs both hips."""
    hips = joints.indices(("left_hip", "right_hip"), joints.KEYPOINTS)
    known = jnp.asarray(batch.has_keypoints_3d)
    return known & known[:, hips].all(axis=-1, keepdims=True)


def point_losses(
    mesh: Posed, camera: Float[Array, "b 3"], truth: Posed, batch: Example, error: Callable = l1
) -> dict[str, Float[Array, " b"]]:
    """Errors of vertices and hip-centred keypoints in metres, and on keypoints in the crop."""
    keypoints = jnp.asarray(batch.keypoints_3d)
    centred, target = mesh.keypoints - hip_centre(mesh.keypoints), keypoints - hip_centre(keypoints)
    projected = cameras.weak_perspective(mesh.keypoints, camera)
    return {
        "vertices": error(mesh.vertices, truth.vertices, batch.has_body),
        "keypoints_3d": error(centred, target, has_centred_keypoints(batch)),
        "keypoints_2d": error(projected, batch.keypoints_2d, batch.has_keypoints_2d),
    }
