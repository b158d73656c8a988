"""A first guess at the body from the landmarks alone. It is not in the paper."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hmr_core import describing
from hmr_core.layers import NEAR_ZERO, Layers
from hmr_core.prediction import Landmarks
from hmr_core.transformer import Dense
from smpl_jax import NUM_BETAS, rotations

_IDENTITY = np.array([1, 0, 0, 1, 0, 0], np.float32)


class Guess(NamedTuple):
    """Rotations and shape, with the landmarks as the lifter was given them."""

    matrices: Float[Array, "b 24 3 3"]
    betas: Float[Array, "b 10"]
    inputs: Float[Array, "b landmarks 5"]


class Lifter(nn.Module):
    """One linear layer on the landmarks' features."""

    layers: Layers
    width: int

    @nn.compact
    def __call__(self, landmarks: Landmarks) -> Guess:
        x = describing.describe(self.layers, landmarks, self.width)
        x = Dense(24 * 6 + NUM_BETAS, jnp.float32, NEAR_ZERO, name="output")(x)
        matrices = rotations.six_d_to_matrix(x[:, NUM_BETAS:].reshape(-1, 24, 6) + _IDENTITY)
        return Guess(matrices, x[:, :NUM_BETAS], describing.normalize(landmarks))
