"""Where one person's target points are, and how they move with the parameters."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from smpl_jax import cameras, joints, posing, rotations
from smpl_jax.body import Body, Skin
from smpl_jax.fitting.problem import Fit, Target
from smpl_jax.precision import einsum, matmul

POSE, BETAS, CAMERA, TRANSLATION = slice(72), slice(72, 82), slice(82, 85), slice(85, 88)
"""The parameters are one vector. The camera's scale is its logarithm, to keep it positive."""

_NEAREST = 0.1  # Of the root's distance, so that a point behind the camera does no harm.
_PARENTS = np.array(joints.PARENTS)
_CHILD_OF = np.equal.outer(_PARENTS, np.arange(24))
_MOVED_BY = np.linalg.inv(np.eye(24) - _CHILD_OF).round().astype(np.float32)
"""1 where the column's joint is the row's, or an ancestor of it."""


class Points(NamedTuple):
    """A target, with the body cut down to the vertices that it needs."""

    body: Body
    target: Target

    @classmethod
    def of(cls, body: Body, target: Target) -> "Points":
        """Cut the body once, rather than at every step."""
        if target.is_surface:
            skin: Skin = jax.tree.map(lambda plane: plane[:, target.rows], body.skin)
            body = dataclasses.replace(body, skin=skin)
        return cls(body, target)

    def posed(self, pose: Array, betas: Array) -> tuple[Float[Array, "n 3"], Float[Array, "24 3"]]:
        """The points and the skeleton, as `forward` gives them."""
        posed = posing.forward(self.body, pose.reshape(24, 3), betas)
        if self.target.is_surface:
            return posed.vertices, posed.joints
        return jnp.concatenate([posed.joints, posed.keypoints])[self.target.rows], posed.joints

    def errors(self, x: Float[Array, " 88"]) -> Float[Array, "n d"]:
        """From the target to the points, in units of the expected error."""
        return self._errors(*self.posed(x[POSE], x[BETAS]), x)

    def linearize(self, x: Float[Array, " 88"]) -> tuple[Array, Float[Array, "n d 88"]]:
        """`errors` and their Jacobian, whose pose columns are exact for rigidly held points.

        Differentiating the skinning 72 times over would cost ten times as much.
        """
        points, skeleton = self.posed(x[POSE], x[BETAS])
        levers = (points[:, None] - skeleton) * self._moved_by()[..., None]
        by_pose = jnp.cross(_spin_axes(x[POSE].reshape(24, 3)), levers[:, :, None])
        errors, change = jax.linearize(lambda moved: self._errors(moved, skeleton, x), points)
        by_point = jax.vmap(change)(jnp.broadcast_to(jnp.eye(3)[:, None], (3, *points.shape)))
        by_pose = by_pose.reshape(len(points), 1, 72, 3)
        first, *others = (by_point[axis, ..., None] * by_pose[..., axis] for axis in range(3))
        by_pose = sum(others, first)

        def by_the_rest(rest: Array) -> Array:
            moved = jnp.concatenate([x[POSE], rest])
            return self._errors(*self.posed(x[POSE], moved[BETAS]), moved)

        return errors, jnp.concatenate([by_pose, jax.jacfwd(by_the_rest)(x[72:])], axis=-1)

    def seen(self, points: Array, skeleton: Array, x: Array) -> Float[Array, "n d"]:
        """The results of `posed`, in the target's coordinates."""
        if not self.target.is_flat:
            return points + x[TRANSLATION]
        rooted, camera = points - skeleton[0], camera_of(x)
        farther = 1 + self.target.inverse_focal * camera[0] * rooted[:, 2:]
        return cameras.weak_perspective(rooted, camera) / jnp.maximum(farther, _NEAREST)

    def _errors(self, points: Array, skeleton: Array, x: Array) -> Array:
        return (self.seen(points, skeleton, x) - self.target.positions) * self.target.precision

    def _moved_by(self) -> Float[Array, "n 24"]:
        """How much of each point turns with each joint."""
        body, own = self.body, jnp.eye(24)
        if self.target.is_surface:
            return matmul(body.skin.weights.T, _MOVED_BY)
        keypoints = matmul(body.keypoint_regressor, jnp.vstack([own, body.landmarks.weights.T]))
        return matmul(jnp.vstack([own, keypoints]), _MOVED_BY)[self.target.rows]


@jax.jit
def distances(body: Body, fit: Fit, target: Target) -> Float[Array, "b n"]:
    """How far each point of a batch of fits is from its target; NaN where it has none."""

    def one(fit: Fit, target: Target) -> Array:
        points = Points.of(body, target)
        seen = points.seen(*points.posed(fit.pose, fit.betas), pack(*fit[:4]))
        lengths = jnp.linalg.norm(seen - target.positions, axis=-1)
        return jnp.where(target.precision.any(axis=-1), lengths, np.nan)

    return jax.vmap(one)(fit, target)


def pack(pose: Array, betas: Array, camera: Array, translation: Array) -> Float[Array, " 88"]:
    """The parameters as one vector."""
    return jnp.concatenate([pose.ravel(), betas, jnp.log(camera[:1]), camera[1:], translation])


def camera_of(x: Float[Array, " 88"]) -> Float[Array, "3"]:
    """The weak-perspective camera among the parameters."""
    return x[CAMERA].at[0].set(jnp.exp(x[CAMERA][0]))


def _spin_axes(pose: Float[Array, "24 3"]) -> Float[Array, "24 3 3"]:
    """The angular velocity in the world that each of each joint's three values gives."""
    local = rotations.axis_angle_to_matrix(pose)
    world = posing.kinematics(local[None], jnp.zeros((1, 24, 3)))[1][0, ..., :3]
    change = jax.vmap(jax.jacfwd(rotations.axis_angle_to_matrix))(pose)
    # RᵀdR is skew: the spin in the joint's own frame.
    skew = einsum("jca,jcbk->jkab", local, change)
    own = jnp.stack([skew[..., 2, 1], skew[..., 0, 2], skew[..., 1, 0]], axis=-1)
    return einsum("jab,jkb->jka", world, own)
