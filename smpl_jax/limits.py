"""How far each joint turns in a living person."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from smpl_jax import joints
from smpl_jax.body import Body
from smpl_jax.precision import einsum
from smpl_jax.rotations import axis_angle_to_matrix

# The least and greatest x, y and z of the rotation vector, for the middle and the left side.
# They are wide enough for gymnasts; the prior says what is usual.
_RANGES = {
    "pelvis": ((-np.inf, np.inf),) * 3,
    "hip": ((-2.5, 1.0), (-1.0, 1.2), (-0.7, 1.7)),
    "knee": ((-0.15, 2.7), (-0.3, 0.3), (-0.2, 0.2)),
    "ankle": ((-1.1, 1.1), (-0.8, 0.8), (-0.8, 0.8)),
    "foot": ((-0.6, 0.6), (-0.3, 0.3), (-0.3, 0.3)),
    "spine": ((-0.6, 0.8), (-0.5, 0.5), (-0.5, 0.5)),
    "neck": ((-0.7, 0.8), (-0.8, 0.8), (-0.6, 0.6)),
    "head": ((-0.7, 0.8), (-0.8, 0.8), (-0.6, 0.6)),
    "collar": ((-0.5, 0.5), (-0.7, 0.5), (-0.6, 0.7)),
    "shoulder": ((-1.8, 1.8), (-2.0, 1.1), (-1.9, 1.8)),
    "elbow": ((-1.0, 1.0), (-2.7, 0.1), (-0.6, 1.6)),
    "wrist": ((-2.0, 2.0), (-0.9, 0.9), (-1.1, 1.1)),
    "hand": ((-0.4, 0.4),) * 3,
}
_left = np.array([_RANGES[name.rpartition("_")[2].rstrip("123")] for name in joints.SKELETON])
_is_right = np.array([name.startswith("right") for name in joints.SKELETON])[:, None, None]
_both = np.sort(np.where(_is_right, _left * np.array([[1], [-1], [-1]]), _left), axis=-1)
LOWER, UPPER = np.moveaxis(_both, -1, 0).astype(np.float32)
"""Bounds on an axis-angle pose, each (24, 3)."""

HINGES = ("left_knee", "right_knee", "left_elbow", "right_elbow")
_AT = joints.indices(HINGES, joints.SKELETON)
_ABOVE = np.array(joints.PARENTS)[_AT]
_BELOW = np.array([joints.PARENTS.index(joint) for joint in _AT])
_AXES = np.array([(1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0)], np.float32)


def flexion(body: Body, pose: Float[Array, "*b 24 3"]) -> Float[Array, "*b 4"]:
    """The radians between the two bones at each of `HINGES`; negative if it bends backwards."""
    rest = body.joint_basis[0]
    upper, turns = rest[_AT] - rest[_ABOVE], axis_angle_to_matrix(pose[..., _AT, :])
    lower = einsum("...hab,hb->...ha", turns, rest[_BELOW] - rest[_AT])
    sine = jnp.sum(jnp.cross(upper, lower) * _AXES, axis=-1)
    return jnp.arctan2(sine, jnp.sum(upper * lower, axis=-1))
