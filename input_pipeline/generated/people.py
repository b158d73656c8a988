"""Draws random people, with every label that an example can have."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from hmr_core import crops
from hmr_core.example import AnyArray, Example, pack_uvi, unlabelled
from hmr_core.prediction import rooted_mesh
from input_pipeline.augmentation import CONTEXT
from input_pipeline.generated.backgrounds import background
from input_pipeline.generated.clothing import paint
from smpl_jax import NUM_BETAS, Body, cameras, joints, prior, raster, render, rotations
from smpl_jax.precision import matmul

Poses = prior.PosePrior | Float[AnyArray, "count 24 3"]
"""A prior to draw from, or each person's own pose: upright in the world, facing +z."""

_BATCH = 16
_KNEES = joints.indices(("left_knee", "right_knee"), joints.SKELETON)
_FREE_JOINTS = np.array([n.endswith(("hip", "shoulder", "neck", "head")) for n in joints.SKELETON])


def generate(
    body: Body,
    poses: Poses,
    *,
    count: int,
    size: int,
    seed: int,
    backgrounds: Sequence[Path] = (),
) -> Iterator[Example]:
    """Stored examples of `size` pixels. Each depends only on the seed and its own number."""
    draw = functools.partial(_draw_people, body, poses, jax.random.key(seed), size=size)
    upcoming = draw(0)
    for start in range(0, count, _BATCH):
        # JAX draws the next batch while this one is finished and written.
        drawn, upcoming = jax.device_get(upcoming), draw(start + _BATCH)
        for row in range(min(_BATCH, count - start)):
            fields = {name: values[row] for name, values in drawn.items()}
            rng = np.random.default_rng([seed, start + row])
            image = background(backgrounds, size, rng)
            np.copyto(image, fields.pop("image"), where=fields["uvi"][..., 2:] > 0)
            yield unlabelled(
                **fields,
                image=cv2.GaussianBlur(image, (3, 3), rng.uniform(0.3, 0.8)),
                box=(0, 0, size, size),
                has_keypoints_2d=[True] * len(joints.KEYPOINTS),
                has_keypoints_3d=[True] * len(joints.KEYPOINTS),
                has_body=True,
                has_uvi=True,
            )


@functools.partial(jax.jit, static_argnames="size")
def _draw_people(
    body: Body, poses: Poses, key: PRNGKeyArray, start: int, size: int
) -> dict[str, Array]:
    def draw(number: Array) -> dict[str, Array]:
        keys = jax.random.split(jax.random.fold_in(key, number), 5)
        pose = _random_pose(poses, number, keys[0], keys[1])
        betas, light = jnp.split(jax.random.normal(keys[2], (NUM_BETAS + 3,)), [NUM_BETAS])
        betas = betas.clip(-2.5, 2.5)
        nearness, ambient = jax.random.uniform(keys[3], (2,))
        mesh = rooted_mesh(body, rotations.axis_angle_to_matrix(pose), betas)

        low, high = mesh.vertices[:, :2].min(axis=0), mesh.vertices[:, :2].max(axis=0)
        scale = 2 / (crops.MARGIN * CONTEXT * (high - low).max())
        camera = jnp.concatenate([scale[None], -(low + high) / 2])
        # From three metres away to infinitely far.
        projection = cameras.crop_matrix(camera, size, inverse_distance=nearness / 3)
        fragments = raster.rasterize(mesh.vertices, body.faces, projection, (size, size))

        light += np.array([0, -0.8, -1.0])  # Mostly from above and behind the camera.
        lamp = (light / jnp.linalg.norm(light), 0.35 + 0.45 * ambient)
        image = render.shade(fragments, mesh.vertices, body.faces, paint(body, keys[4]), *lamp)
        return {
            "image": (255 * image).round().clip(0, 255).astype(np.uint8),
            "uvi": pack_uvi(render.uvi_map(body, fragments)),
            "keypoints_2d": 2 * cameras.project(mesh.keypoints, projection) / size - 1,
            "keypoints_3d": mesh.keypoints,
            "pose": pose,
            "betas": betas,
            "camera": camera,
        }

    return jax.vmap(draw)(start + jnp.arange(_BATCH))


def _random_pose(
    poses: Poses, number: Array, prior_key: PRNGKeyArray, noise_key: PRNGKeyArray
) -> Float[Array, "24 3"]:
    """A person's pose, in a random camera's axes."""
    noise = jax.random.normal(noise_key, (26, 3))
    (heading, elevation, roll), (any_heading, tumbling, tumble) = noise[24:]
    if isinstance(poses, prior.PosePrior):  # Loosened at hips, shoulders and neck.
        pose = prior.sample(poses, prior_key) + 0.15 * _FREE_JOINTS[:, None] * noise[:24]
        pose = pose.at[_KNEES, 0].max(-0.1)  # A Gaussian's tail bends knees backwards.
    else:
        pose = jnp.asarray(poses)[number]

    # As in photos, people face the camera more often than not. One in twenty is tipped over,
    # since motion capture has almost nobody lying down.
    heading *= jnp.where(any_heading > 0, 10.0, 0.8)
    roll = jnp.where(tumbling > 1.645, 1.5 * tumble, 0.05 * roll)
    angles = jnp.stack([np.pi + 0.1 + 0.2 * elevation, heading, roll])
    pitch, yaw, tilt = rotations.axis_angle_to_matrix(jnp.diag(angles))
    root = functools.reduce(matmul, [tilt, pitch, yaw, rotations.axis_angle_to_matrix(pose[0])])
    return pose.at[0].set(rotations.matrix_to_axis_angle(root))
