"""A residual perceptron that turns landmarks into features of the pose."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from hmr_core.layers import Layers
from hmr_core.prediction import Landmarks
from hmr_core.transformer import Dense, Perceptron

_BLOCKS = 4
_SEEN_FROM = 0.15  # Below this confidence, a landmark's position fades out of the input.


def describe(layers: Layers, landmarks: Landmarks, width: int) -> Float[Array, "b width"]:
    """For use inside a compact module. It needs no picture, so it can learn from any pose."""
    inputs = normalize(landmarks)
    x = Dense(width, jnp.float32, name="embed")(inputs.reshape(len(inputs), -1))
    for block in range(_BLOCKS):
        x = Perceptron(width, layers.product_dtype, name=f"block{block}")(x)
    return nn.LayerNorm()(x)


def normalize(landmarks: Landmarks) -> Float[Array, "b landmarks 5"]:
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
