"""Transformer blocks whose products, forward and backward, all take operands of one type."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hmr_core.layers import NEAR_ZERO
from hmr_core.products import product


def attend(query: Array, key: Array, value: Array, heads: int, dtype: Any) -> Array:
    """Scaled dot-product attention between (batch, tokens, width) arrays."""
    q, k, v = (x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for x in (query, key, value))
    weights = jax.nn.softmax(product(dtype, q * q.shape[-1] ** -0.5, k, True))
    return product(dtype, weights, v).swapaxes(1, 2).reshape(query.shape)


class Dense(nn.Module):
    """A linear layer on the last axis."""

    width: int
    dtype: Any
    kernel_init: Any = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: Float[Array, "*b in"]) -> Float[Array, "*b out"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        rows = product(self.dtype, x.reshape(-1, x.shape[-1]), kernel)
        return (rows + bias).reshape(*x.shape[:-1], self.width)


class Block(nn.Module):
    """Self-attention, then a perceptron, each after a layer norm."""

    heads: int
    dtype: Any

    @nn.compact
    def __call__(self, x: Float[Array, "b tokens width"]) -> Float[Array, "b tokens width"]:
        width = x.shape[-1]
        roles = Dense(3 * width, self.dtype, name="roles")(nn.LayerNorm(name="norm")(x))
        query, key, value = jnp.split(roles, 3, axis=-1)
        attended = attend(query, key, value, self.heads, self.dtype)
        x += Dense(width, self.dtype, NEAR_ZERO, name="mix")(attended)
        return Perceptron(2 * width, self.dtype, name="perceptron")(x)


class Perceptron(nn.Module):
    """Two layers that start as the identity, after a layer norm."""

    hidden: int
    dtype: Any

    @nn.compact
    def __call__(self, x: Float[Array, "*b width"]) -> Float[Array, "*b width"]:
        y = gelu(Dense(self.hidden, self.dtype, name="hidden")(nn.LayerNorm(name="norm")(x)))
        return x + Dense(x.shape[-1], self.dtype, NEAR_ZERO, name="output")(y)


def gelu(x: Array) -> Array:
    """The exact GELU. XLA's erf is a polynomial, and faster than the erfc in `jax.nn.gelu`."""
    return x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))
