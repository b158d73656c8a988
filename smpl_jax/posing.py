"""The SMPL function: blend shapes, forward kinematics and linear blend skinning."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from smpl_jax.body import NUM_BETAS, Body, Skin
from smpl_jax.errors import InputError
from smpl_jax.joints import PARENTS
from smpl_jax.precision import einsum, matmul
from smpl_jax.rotations import axis_angle_to_matrix

_CPU_POINTS_AT_ONCE = 1 << 19  # 64 SMPL meshes.


class Posed(NamedTuple):
    """A posed mesh with its skeleton and the keypoints named by `body.keypoint_names`."""

    vertices: Float[Array, "*b vertices 3"]
    joints: Float[Array, "*b 24 3"]
    keypoints: Float[Array, "*b keypoints 3"]


class PosedJoints(NamedTuple):
    """`Posed` without the mesh."""

    joints: Float[Array, "*b 24 3"]
    keypoints: Float[Array, "*b keypoints 3"]


@jax.jit
def forward(body: Body, pose: Float[Array, "*b 24 3"], betas: Float[Array, "*b 10"]) -> Posed:
    """Pose a body from axis-angle rotations. The batch axes of `pose` and `betas` broadcast."""
    return forward_matrices(body, _to_matrices(pose), betas)


@jax.jit
def forward_joints(
    body: Body, pose: Float[Array, "*b 24 3"], betas: Float[Array, "*b 10"]
) -> PosedJoints:
    """The joints and keypoints of `forward`, without skinning the mesh."""
    # Keypoints skin their own few vertices, so the compiler drops the mesh as dead code.
    return PosedJoints(*forward(body, pose, betas)[1:])


@jax.jit
def forward_matrices(
    body: Body, rotations: Float[Array, "*b 24 3 3"], betas: Float[Array, "*b 10"]
) -> Posed:
    """`forward` from rotation matrices, which are used as they are, orthogonal or not."""
    _check_shape("rotations", rotations, (24, 3, 3))
    _check_shape("betas", betas, (NUM_BETAS,))
    batch = jnp.broadcast_shapes(rotations.shape[:-3], betas.shape[:-1])
    count = math.prod(batch)
    rotations = jnp.broadcast_to(rotations, (*batch, 24, 3, 3)).reshape(count, 24, 3, 3)
    betas = jnp.broadcast_to(betas, (*batch, NUM_BETAS)).reshape(count, NUM_BETAS)

    shape_terms = jnp.pad(betas, ((0, 0), (1, 0)), constant_values=1)
    pose_terms = (rotations[:, 1:] - jnp.eye(3)).reshape(count, 207)
    terms = jnp.concatenate([shape_terms, pose_terms], axis=-1)[:, : len(body.skin.basis[0])]
    joints, transforms = kinematics(rotations, einsum("bt,tjc->bjc", shape_terms, body.joint_basis))

    anchors = jnp.concatenate([joints, _deform(body.landmarks, terms, transforms)], axis=1)
    posed = Posed(
        vertices=_deform(body.skin, terms, transforms),
        joints=joints,
        keypoints=einsum("ka,bac->bkc", body.keypoint_regressor, anchors),
    )
    return Posed(*(points.reshape(*batch, *points.shape[1:]) for points in posed))


def root_joint(body: Body, betas: Float[Array, "*b 10"]) -> Float[Array, "*b 3"]:
    """Where `forward` puts the pelvis, which no pose moves."""
    return body.joint_basis[0, 0] + matmul(betas, body.joint_basis[1:, 0])


def regress(body: Body, vertices: Float[Array, "*b vertices 3"]) -> Posed:
    """Any mesh with the body's vertices, and the joints and keypoints that its surface implies."""
    joints = einsum("jv,...vc->...jc", body.joint_regressor, vertices)
    anchors = jnp.concatenate([joints, vertices[..., body.landmark_vertices, :]], axis=-2)
    return Posed(vertices, joints, einsum("ka,...ac->...kc", body.keypoint_regressor, anchors))


def kinematics(
    rotations: Float[Array, "b 24 3 3"], rest: Float[Array, "b 24 3"]
) -> tuple[Float[Array, "b 24 3"], Float[Array, "b 24 3 4"]]:
    """Posed joints, and the transforms that carry rest points along with each of them."""
    pivots = rest[..., None]
    local = jnp.concatenate([rotations, pivots - matmul(rotations, pivots)], axis=-1)

    def join(transforms: Array, ancestors: Array) -> tuple[Array, None]:
        above = transforms[:, ancestors]
        return matmul(above[..., :3], transforms) + above * np.array([0, 0, 0, 1]), None

    # Pointer jumping: each round doubles the length of chain that a joint has absorbed, so four
    # rounds cover the tree. Slot 24 is an identity above the root.
    identity = jnp.broadcast_to(jnp.eye(3, 4), (len(local), 1, 3, 4))
    jumps = [np.array([*PARENTS, -1]) % 25]
    while (jumps[-1][jumps[-1]] != 24).any():
        jumps.append(jumps[-1][jumps[-1]])
    transforms, _ = jax.lax.scan(join, jnp.concatenate([local, identity], axis=1), jnp.array(jumps))
    transforms = transforms[:, :24]
    return matmul(transforms[..., :3], pivots)[..., 0] + transforms[..., 3], transforms


def _deform(
    skin: Skin, terms: Float[Array, "b terms"], transforms: Float[Array, "b 24 3 4"]
) -> Float[Array, "b points 3"]:
    def one(inputs: tuple[Array, Array]) -> Array:
        terms, transforms = inputs
        x, y, z = checkpoint_name([einsum("t,tv->v", terms, plane) for plane in skin.basis], "rest")
        planes = []
        for row in range(3):
            a, b, c, d = (einsum("j,jv->v", transforms[:, row, k], skin.weights) for k in range(4))
            planes.append(a * x + b * y + c * z + d)
        return jnp.stack(planes, axis=-1)

    group = max(1, _CPU_POINTS_AT_ONCE // max(1, skin.weights.shape[1]))
    group = 1 << (group.bit_length() - 1)  # A power of two divides most batches evenly.
    if jax.default_backend() != "cpu" or len(terms) <= group:
        return jax.vmap(one)((terms, transforms))
    # The 15 planes of a large batch spill the cache, and mapping their pages costs more than
    # computing them. So work in groups, and compute the 12 cheap ones again for the gradient.
    policy = jax.checkpoint_policies.save_only_these_names("rest")
    return jax.lax.map(jax.checkpoint(one, policy=policy), (terms, transforms), batch_size=group)


def _to_matrices(pose: Array) -> Array:
    _check_shape("pose", pose, (24, 3))
    return axis_angle_to_matrix(pose)


def _check_shape(name: str, array: Array, trailing: tuple[int, ...]) -> None:
    if array.shape[-len(trailing) :] != trailing:
        wanted = ", ".join(map(str, trailing))
        raise InputError(f"{name} has shape {array.shape}; reshape it to (..., {wanted}).")
