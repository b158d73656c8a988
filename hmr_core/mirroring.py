"""Merges the prediction for a crop with that for its mirror image, whose errors partly differ."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hmr_core import landmarks
from hmr_core.prediction import LANDMARKS, Landmarks, Prediction, rooted_mesh
from smpl_jax import Body, joints, rotations

_NEAR = 0.15  # In the crop. Two guesses much further apart are of different things.


def merge(own: Prediction, mirrored: Prediction, body: Body) -> Prediction:
    """Means where the two agree, and the surer one where they do not."""
    if own.landmarks is None or mirrored.landmarks is None or own.pose is None:
        return own
    order = joints.mirror_indices(LANDMARKS[: own.landmarks.positions.shape[1]])
    first, second = own.landmarks, jax.tree.map(lambda x: x[:, order], mirrored.landmarks)
    second = second._replace(positions=second.positions * np.array([-1, 1]))
    apart = jnp.linalg.norm(first.positions - second.positions, axis=-1) / _NEAR
    share = _share(first.confidences, second.confidences, apart)
    seen: Landmarks = jax.tree.map(lambda a, b: _mix(a, b, share), first, second)

    reflected: Any = mirrored.pose
    poses = (own.pose, joints.mirror_pose(reflected))
    ours, theirs = (rotations.axis_angle_to_matrix(jnp.asarray(pose)) for pose in poses)
    turned = jnp.linalg.norm(ours[:, 0] - theirs[:, 0], axis=(1, 2)) / 1.5
    share = _share(first.confidences.mean(axis=1), second.confidences.mean(axis=1), turned)
    matrices = rotations.nearest_rotation(_mix(ours, theirs, share))
    betas = _mix(own.betas, mirrored.betas, share)
    mesh = rooted_mesh(body, matrices, betas)
    return own._replace(
        vertices=mesh.vertices,
        keypoints=mesh.keypoints,
        camera=landmarks.camera(mesh, seen),
        pose=rotations.matrix_to_axis_angle(matrices),
        betas=betas,
        landmarks=seen,
    )


def _share(first: jax.Array, second: jax.Array, apart: jax.Array) -> jax.Array:
    """The second guess's weight, by their confidences. It hardens as they move apart."""
    return jax.nn.sigmoid(jnp.log((second + 1e-6) / (first + 1e-6)) * (2 + 10 * apart**4))


def _mix(first: Any, second: Any, share: jax.Array) -> jax.Array:
    return first + share.reshape(share.shape + (1,) * (first.ndim - share.ndim)) * (second - first)
