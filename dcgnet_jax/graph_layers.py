"""Layers on features of shape (batch, nodes, channels), with GraphCMR's names."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dcgnet_jax.settings import GROUP
from hmr_core.layers import NEAR_ZERO
from hmr_core.method import Geometry
from hmr_core.transformer import attend
from smpl_jax.graphs import Hierarchy, Sparse

Nodes = Float[Array, "b nodes c"]


def graphs_of(geometry: Geometry) -> Hierarchy:
    """The hierarchy, which a method with a graph network has asked for."""
    assert geometry.graphs is not None
    return geometry.graphs


def template_nodes(geometry: Geometry, level: int) -> Float[Array, "nodes 3"]:
    """The body at rest, centred and scaled to reach from -1 to 1."""
    points = geometry.body.template
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return graphs_of(geometry).down(points / jnp.abs(points).max(), level)


def spread(own: Array, shared: Float[Array, "b c"], width: int, dtype: Any, name: str) -> Nodes:
    """A linear layer on each node's values and the image's. The image's half is done once."""
    image = nn.Dense(width, dtype=dtype, name=f"{name}_image")(shared)
    return nn.Dense(width, False, dtype, name=f"{name}_nodes")(own) + image[:, None]


class NormRelu(nn.Module):
    """Group norm over all nodes, then a ReLU."""

    @nn.compact
    def __call__(self, x: Nodes) -> Nodes:
        count, _, width = x.shape

        def group_mean(values: Array) -> Array:  # The nodes first: a far faster reduction.
            means = values.mean(axis=1, dtype=jnp.float32).reshape(count, -1, GROUP).mean(axis=-1)
            return means.repeat(GROUP, axis=-1)[:, None]

        mean = group_mean(x)
        gain = jax.lax.rsqrt(jnp.maximum(group_mean(x * x) - mean**2, 0) + 1e-5)
        gain *= self.param("scale", nn.initializers.ones, (width,))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return nn.relu(x * gain + (bias - mean * gain)).astype(x.dtype)


class Block(nn.Module):
    """A residual bottleneck round one graph convolution, Eq. 1 or 2."""

    width: int

    @nn.compact
    def __call__(self, x: Nodes, adjacency: Sparse | Float[Array, "nodes nodes"]) -> Nodes:
        half, dtype = self.width // 2, x.dtype
        y = nn.Dense(half, dtype=dtype, name="lin1")(NormRelu(name="pre_norm")(x))
        # Eq. 1 has its bias outside the neighbours' sum, which differs once rows are learnt.
        kernel = self.param("conv_kernel", nn.initializers.lecun_normal(), (half, half))
        y = adjacency @ (NormRelu(name="norm1")(y) @ kernel.astype(dtype))
        y += self.param("conv_bias", nn.initializers.zeros, (half,)).astype(dtype)
        y = nn.Dense(self.width, dtype=dtype, name="lin2")(NormRelu(name="norm2")(y))
        if x.shape[-1] != self.width:
            x = nn.Dense(self.width, dtype=dtype, name="skip_conv")(x)
        return x + y


class GraphAttention(nn.Module):
    """One head of attention over each node's neighbours and itself (Velickovic et al., 2018)."""

    @nn.compact
    def __call__(self, x: Nodes, neighbours: Sparse) -> Nodes:
        own, other = jnp.unstack(nn.Dense(2, False, name="scores")(x), axis=-1)
        scores = nn.leaky_relu(own[..., None] + other[:, neighbours.columns], 0.2)
        return nn.relu(neighbours.with_values(jax.nn.softmax(scores, where=neighbours.used)) @ x)


class NonLocal(nn.Module):
    """Attention between all nodes (Wang et al., 2018). It starts as the identity."""

    @nn.compact
    def __call__(self, x: Nodes) -> Nodes:
        width, dtype = x.shape[-1], x.dtype
        roles = nn.Dense(3 * width // 2, name="roles")(NormRelu(name="norm")(x))
        query, key, value = jnp.split(roles, 3, axis=-1)
        attended = attend(query, key, value, 1, dtype)
        return x + nn.Dense(width, dtype=dtype, kernel_init=NEAR_ZERO, name="mix")(attended)
