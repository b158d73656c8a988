"""Relates a crop to the pinhole camera of the whole photo.

A network sees every crop as if the camera were aimed at it. So a body is placed before such an
aimed camera, and then turned with it into the photo's.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from smpl_jax import rotations
from smpl_jax.precision import matmul


class Lens(NamedTuple):
    """Square crops, in units of the focal length and measured from the principal point."""

    centre: Float[Array, "b 2"]
    half_side: Float[Array, " b"]

    @property
    def turn(self) -> Float[Array, "b 3 3"]:
        """From the aimed camera's axes to the photo's, the shortest way."""
        x, y = self.centre.T
        return rotations.quaternion_to_matrix(jnp.stack([1 + self._reach, -y, x, 0 * x], axis=-1))

    @property
    def inverse_focal(self) -> Float[Array, " b"]:
        """One over the aimed camera's focal length, in crop coordinates."""
        return self.half_side / self._reach

    def straighten(self, in_crop: Float[Array, "b n 2"]) -> Float[Array, "b n 2"]:
        """Where the aimed camera sees these points of the crop."""
        flat = self.centre[:, None] + self.half_side[:, None, None] * in_crop
        rays = matmul(jnp.pad(flat, ((0, 0), (0, 0), (0, 1)), constant_values=1), self.turn)
        return rays[..., :2] / rays[..., 2:] / self.inverse_focal[:, None, None]

    def place(self, camera: Float[Array, "b 3"]) -> Float[Array, "b 3"]:
        """The root joint in the photo's camera, from its crop camera in the aimed one."""
        distance = 1 / (self.inverse_focal * camera[:, 0])
        return matmul(self.turn, jnp.column_stack([camera[:, 1:], distance])[..., None])[..., 0]

    @property
    def _reach(self) -> Float[Array, " b"]:
        return jnp.sqrt(1 + jnp.sum(self.centre**2, axis=-1))
