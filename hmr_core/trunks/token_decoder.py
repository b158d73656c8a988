"""Turns a vision transformer's tokens into a dense feature map."""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from hmr_core.layers import Layers
from hmr_core.products import patches
from hmr_core.transformer import Block, Dense

CELLS = 3
"""Cells of the map along each side of a patch."""


class TokenDecoder(nn.Module):
    """Two transformer blocks and a convolution on the patches, then a pixel shuffle."""

    layers: Layers
    width: int = 192
    channels: int = 96

    @nn.compact
    def __call__(
        self, blocks: Sequence[Float[Array, "b tokens c"]]
    ) -> Float[Array, "b size size channels"]:
        dtype = self.layers.product_dtype
        # The last block knows what a patch is, and an earlier one keeps more of its detail.
        x = jnp.concatenate([blocks[3 * len(blocks) // 4 - 1], blocks[-1]], axis=-1)
        x = Dense(self.width, dtype, name="reduce")(x)
        for number in range(2):
            x = Block(heads=self.width // 64, dtype=dtype, name=f"block{number}")(x)
        side = math.isqrt(x.shape[1] - 1)
        x = nn.LayerNorm(name="norm")(x[:, 1:]).reshape(len(x), side, side, self.width)
        x += nn.relu(Dense(self.width, dtype, name="neighbours")(patches(x, 3)))
        x = Dense(CELLS**2 * self.channels, dtype, name="expand")(x)
        x = x.reshape(len(x), side, side, CELLS, CELLS, self.channels).swapaxes(2, 3)
        return nn.relu(x.reshape(len(x), CELLS * side, CELLS * side, self.channels))
