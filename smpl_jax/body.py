"""A body model as a pytree of arrays, laid out for the products that `forward` takes."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

NUM_BETAS = 10


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Skin:
    """Points that follow the skeleton. Coordinates are separate planes, which vectorise.

    Attributes:
        basis: For each of x, y and z: the template, 10 shape directions, then 207 pose
            directions unless all are zero. One array would be copied on every call to slice it.
        weights: Skinning weights.
    """

    basis: tuple[Float[Array, "terms points"], ...]
    weights: Float[Array, "24 points"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Charts:
    """The surface cut into DensePose's 24 parts, each flattened to the unit square.

    A point's mirror image lies in the part `parts.MIRROR` names: at (1 - u, v) in the open body's
    charts, and in DensePose's where `companions.uv_mirror` says.
    """

    face_part: Int[Array, " faces"]
    face_uv: Float[Array, "faces 3 2"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Body:
    """SMPL, or any body in its layout. Metres; y is up, x the body's left and z its front.

    Attributes:
        skin: Every vertex.
        faces: Triangles, counter-clockwise from outside.
        joint_basis: The rest joints' template and shape directions.
        joint_regressor: Each joint's weights over the vertices.
        landmarks: The few vertices that keypoints depend on.
        landmark_vertices: Their numbers.
        keypoint_regressor: Weights over the 24 posed joints, then the posed landmarks.
        charts: The UV charts, if the file has them.
        keypoint_names: The members of `joints.KEYPOINTS` that this body can place.
        name: "open", or the file's name.
        fingerprint: A hash of the file's arrays, which ties labels and weights to this body.
    """

    skin: Skin
    faces: Int[Array, "faces 3"]
    joint_basis: Float[Array, "11 24 3"]
    joint_regressor: Float[Array, "24 vertices"]
    landmarks: Skin
    landmark_vertices: Int[Array, " landmarks"]
    keypoint_regressor: Float[Array, "keypoints 24+landmarks"]
    charts: Charts | None
    keypoint_names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    name: str = dataclasses.field(metadata={"static": True})
    fingerprint: str = dataclasses.field(metadata={"static": True})

    @property
    def template(self) -> Float[Array, "vertices 3"]:
        """The mean shape at rest."""
        return jnp.stack([plane[0] for plane in self.skin.basis], axis=-1)
