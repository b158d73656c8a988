"""Endless bodies without pictures, remixed from the labelled ones of some datasets."""

import functools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hmr_core import crops
from hmr_core.example import Example, unlabelled
from hmr_core.prediction import rooted_mesh
from input_pipeline.augmentation import Augmentation
from smpl_jax import NUM_BETAS, Body, cameras, joints, limits, rotations
from smpl_jax.precision import matmul

_ARM = np.array([n.endswith(("collar", "shoulder", "elbow", "wrist")) for n in joints.SKELETON])
_LEFT = np.array([name.startswith("left") for name in joints.SKELETON])
_NOISE = np.array([0.2 if name in ("neck", "head") else 0.08 for name in joints.SKELETON])


def batches(
    mix: Sequence[tuple[Float[np.ndarray, "n 24 3"], float]],
    body: Body,
    steps: range,
    batch_size: int,
    amounts: Augmentation,
    seed: int,
) -> Iterator[Example]:
    """A batch for each step, from sets of poses and their weights. It depends on nothing else."""
    poses = np.concatenate([each for each, _ in mix])
    poses = np.concatenate([poses, joints.mirror_pose(poses)])
    shares = np.tile(np.concatenate([np.full(len(each), w / len(each)) for each, w in mix]), 2)
    edges = np.cumsum(shares) / shares.sum()
    blank = jax.tree.map(lambda x: np.broadcast_to(x, (batch_size, *x.shape)), unlabelled())
    marked = np.ones_like(blank.has_keypoints_2d)
    blank = blank._replace(has_keypoints_2d=marked, has_keypoints_3d=marked, has_body=marked[:, 0])
    for step in steps:
        rng = np.random.default_rng([seed, step])
        parents = poses[np.searchsorted(edges[:-1], rng.random((batch_size, 3)))]
        draws = rng.random((batch_size, 6), np.float32)
        noise = rng.standard_normal((batch_size, 25 * 3 + NUM_BETAS), np.float32)
        yield blank._replace(**_remix(body, amounts.truncation, parents, draws, noise))


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, None, 0, 0, 0))
def _remix(
    body: Body, truncation: float, parents: Float[Array, "3 24 3"], draws: Array, noise: Array
) -> dict[str, Array]:
    """The first parent, perhaps with the others' arms, a little changed and seen from elsewhere."""
    left, right, looseness, cutting, cut, nearness = draws
    view, betas, jitter = jnp.split(noise, [3, 3 + NUM_BETAS])
    pose = jnp.where((_ARM & _LEFT & (left < 0.25))[:, None], parents[1], parents[0])
    pose = jnp.where((_ARM & ~_LEFT & (right < 0.25))[:, None], parents[2], pose)
    pose += 1.5 * looseness * _NOISE[:, None] * jitter.reshape(24, 3)
    pose = jnp.clip(pose, limits.LOWER, limits.UPPER)
    turn = rotations.axis_angle_to_matrix(view * np.array([0.12, 0.6, 0.25]))
    matrices = rotations.axis_angle_to_matrix(pose)
    matrices = matrices.at[0].set(matmul(turn, matrices[0]))
    keypoints = rooted_mesh(body, matrices, betas).keypoints

    top, height = keypoints[:, 1].min(), jnp.ptp(keypoints[:, 1])
    bottom = top + height * jnp.where(cutting < truncation, 0.3 + 0.55 * cut, 1.1)
    shown = (keypoints[:, 1] <= bottom)[:, None]
    low = keypoints[:, :2].min(axis=0, where=shown, initial=np.inf) - 0.05
    high = keypoints[:, :2].max(axis=0, where=shown, initial=-np.inf).at[1].set(bottom) + 0.05
    camera = jnp.concatenate([2 / (crops.MARGIN * (high - low).max()[None]), -(low + high) / 2])
    projection = cameras.crop_matrix(camera, 2, inverse_distance=nearness / 3)
    return {
        "keypoints_2d": cameras.project(keypoints, projection) - 1,
        "keypoints_3d": keypoints,
        "pose": pose.at[0].set(rotations.matrix_to_axis_angle(matrices[0])),
        "betas": betas,
        "camera": camera,
    }
