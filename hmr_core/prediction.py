"""What a method says about a crop."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

import smpl_jax
from smpl_jax import joints, prior

MEAN_CAMERA = np.array([1.0, 0.0, 0.0], np.float32)
HEAD_POINTS = ("head_top", *joints.COCO[:5])
LANDMARKS = (*joints.SKELETON, *HEAD_POINTS)
"""The skeleton's joints, then the keypoints that show which way the head is turned."""
PIVOTS = tuple(name for name in joints.SKELETON if name not in joints.LIMBS)
"""The landmarks that are joints. Those of the limbs are where people label them: keypoints."""


class Landmarks(NamedTuple):
    """Where a network sees `LANDMARKS`, or the first 24 of them, before any body is put on them.

    Attributes:
        positions: In the crop.
        depths: Metres behind the root joint.
        confidences: The probability that each is near that position; 0 if outside the crop.
    """

    positions: Float[Array, "b landmarks 2"]
    depths: Float[Array, "b landmarks"] | None
    confidences: Float[Array, "b landmarks"]


class Prediction(NamedTuple):
    """A mesh in camera axes, measured from its root joint, and its weak-perspective camera.

    `keypoints` are `joints.KEYPOINTS`. `uvi` is laid out as in `smpl_jax.render.uvi_map`.
    A method that moves the vertices of another's mesh gives that one's result as `extractor`.
    """

    vertices: Float[Array, "b vertices 3"]
    keypoints: Float[Array, "b 24 3"]
    camera: Float[Array, "b 3"]
    pose: Float[Array, "b 24 3"] | None = None
    betas: Float[Array, "b 10"] | None = None
    uvi: Float[Array, "b map map 3"] | None = None
    landmarks: Landmarks | None = None
    extractor: "Prediction | None" = None


def mean_rotations() -> Float[Array, "24 3 3"]:
    """Where regressors start: the prior's mean pose, upright and facing the camera."""
    pose = prior.mean(prior.load()).at[0].set(np.array([np.pi, 0, 0], np.float32))
    return jax.jit(smpl_jax.rotations.axis_angle_to_matrix)(pose)


def rooted_mesh(
    body: smpl_jax.Body, rotations: Float[Array, "*b 24 3 3"], betas: Float[Array, "*b 10"]
) -> smpl_jax.Posed:
    """The posed body, measured from its root joint as crop cameras expect."""
    if missing := set(joints.KEYPOINTS) - set(body.keypoint_names):
        raise smpl_jax.InputError(
            f"{body.name} has no regressor for {', '.join(sorted(missing))}, which training and "
            "evaluation need. Borrow the open body's with smpl_jax.transfer.complete."
        )
    posed = smpl_jax.forward_matrices(body, rotations, betas)
    return smpl_jax.Posed(*(points - posed.joints[..., :1, :] for points in posed))


def landmarks_of(mesh: smpl_jax.Posed) -> Float[Array, "*b landmarks 3"]:
    """The mesh's `LANDMARKS`."""
    rows = [
        joints.SKELETON.index(name) if name in PIVOTS else 24 + joints.KEYPOINTS.index(name)
        for name in LANDMARKS
    ]
    return jnp.concatenate([mesh.joints, mesh.keypoints], axis=-2)[..., np.array(rows), :]


def hip_centre(keypoints: Float[Array, "*b 24 3"]) -> Float[Array, "*b 1 3"]:
    """The midpoint of the hips, the origin at which 3D keypoints are compared."""
    hips = joints.indices(("left_hip", "right_hip"), joints.KEYPOINTS)
    return jnp.mean(keypoints[..., hips, :], axis=-2, keepdims=True)
