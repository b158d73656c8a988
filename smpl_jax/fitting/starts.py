"""Where a fit starts when the caller has no guess: the mean pose, turned to meet the targets."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from smpl_jax import cameras, rotations
from smpl_jax.body import NUM_BETAS
from smpl_jax.fitting.points import Points, pack
from smpl_jax.precision import matmul

# A picture does not say which way someone faces, so the fit tries each of these.
_HEADINGS = np.radians([20, 80, 160, 200, 280, 340], dtype=np.float32)
_TORSO_RADIUS = 0.35


def starts(groups: Sequence[Points], mean_pose: Float[Array, "24 3"]) -> Float[Array, "starts 88"]:
    """One start if a target is in 3D, and several otherwise."""
    pose, betas = mean_pose.at[0].set(0), jnp.zeros(NUM_BETAS)
    flat, solid = ([g for g in groups if g.target.is_flat == kind] for kind in (True, False))
    if solid:
        points, positions, weights, root = _gather(solid, pose, betas)
        centre, target_centre = matmul(weights, points), matmul(weights, positions)
        spread = matmul((positions - target_centre).T * weights, points - centre)
        turns = rotations.nearest_rotation(spread)[None]
        translation = target_centre - matmul(turns[0], centre) - root
    else:
        upright = rotations.axis_angle_to_matrix(jnp.array([np.pi, 0, 0]))
        turns = matmul(upright, rotations.axis_angle_to_matrix(jnp.outer(_HEADINGS, jnp.eye(3)[1])))
        translation = jnp.zeros(3)

    def start(turn: Array) -> Array:
        camera = jnp.array([1.0, 0, 0])
        if flat:
            points, positions, weights, _ = _gather(flat, pose, betas)
            if not solid:
                turn = matmul(_roll(matmul(points, turn.T), positions, weights), turn)
            camera = cameras.align_weak_perspective(matmul(points, turn.T), positions, weights)
        turned = pose.at[0].set(rotations.matrix_to_axis_angle(turn))
        return pack(turned, betas, camera, translation)

    return jax.vmap(start)(turns)


def _gather(groups: Sequence[Points], pose: Array, betas: Array) -> tuple[Array, ...]:
    """Points from the root, their targets, weights that favour the rigid torso, and the root."""
    posed = [group.posed(pose, betas) for group in groups]
    root = posed[0][1][0]
    points = jnp.concatenate([points for points, _ in posed]) - root
    at_rest = jnp.concatenate([group.posed(0 * pose, betas)[0] for group in groups]) - root
    near = jnp.exp(-jnp.sum((at_rest - np.array([0, 0.2, 0])) ** 2, axis=-1) / _TORSO_RADIUS**2)
    precision = jnp.concatenate([group.target.precision.min(axis=-1) for group in groups])
    weights = (near + 0.01) * precision + 1e-12
    positions = jnp.concatenate([group.target.positions for group in groups])
    return points, positions, weights / weights.sum(), root


def _roll(points: Array, positions: Array, weights: Array) -> Float[Array, "3 3"]:
    """The turn about the line of sight that takes the points nearest their 2D targets."""
    ours, theirs = (x[:, 0] + 1j * x[:, 1] for x in (points, positions))
    angle = jnp.angle(jnp.sum(weights * (theirs - jnp.sum(weights * theirs)) * ours.conj()))
    return rotations.axis_angle_to_matrix(jnp.array([0, 0, angle]))
