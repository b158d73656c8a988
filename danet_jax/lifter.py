"""A first guess at the body from the landmarks alone. It is not in the paper."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hmr_core.layers import NEAR_ZERO, Layers
from hmr_core.prediction import Landmarks
from hmr_core.transformer import Dense, Perceptron
from smpl_jax import NUM_BETAS, rotations

_BLOCKS = 4
_IDENTITY = np.array([1, 0, 0, 1, 0, 0], np.float32)
_SEEN_FROM = 0.15  # Below this confidence, a landmark's position fades out of the input.


class Guess(NamedTuple):
    """Rotations and shape, with the landmarks as the lifter was given them."""

    matrices: Float[Array, "b 24 3 3"]
    betas: Float[Array, "b 10"]
    inputs: Float[Array, "b landmarks 5"]


class Lifter(nn.Module):
    """A residual perceptron. It needs no picture, so it can learn from millions of poses."""

    layers: Layers
    width: int

    @nn.compact
    def __call__(self, landmarks: Landmarks) -> Guess:
        dtype, inputs = self.layers.product_dtype, _normalize(landmarks)
        x = Dense(self.width, jnp.float32, name="embed")(inputs.reshape(len(inputs), -1))
        for block in range(_BLOCKS):
            x = Perceptron(self.width, dtype, name=f"block{block}")(x)
        x = Dense(24 * 6 + NUM_BETAS, jnp.float32, NEAR_ZERO, name="output")(nn.LayerNorm()(x))
        six_d = x[:, NUM_BETAS:].reshape(-1, 24, 6) + _IDENTITY
        return Guess(rotations.six_d_to_matrix(six_d), x[:, :NUM_BETAS], inputs)


def _normalize(landmarks: Landmarks) -> Float[Array, "b landmarks 5"]:
    """Take out where the person is in the crop, and how large."""
    assert landmarks.depths is not None
    confidence = landmarks.confidences[..., None]
    seen = jnp.minimum(confidence / _SEEN_FROM, 1)
    share = (confidence + 1e-6) / jnp.sum(confidence + 1e-6, axis=1, keepdims=True)
    points = jnp.concatenate([landmarks.positions, landmarks.depths[..., None]], axis=-1)
    points -= jnp.sum(share * points, axis=1, keepdims=True)
    spread = jnp.sqrt(jnp.sum(share * points[..., :2] ** 2, axis=(1, 2), keepdims=True) + 1e-4)
    flat, depth = 2 * points[..., :2] / spread, 4 * points[..., 2:]
    return jnp.concatenate([seen * flat, seen * depth, seen - 1, confidence - 1], axis=-1)
