"""Flax layers that behave like PyTorch's, each in the spelling that XLA runs fastest."""

import dataclasses
import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float

HE_NORMAL = nn.initializers.variance_scaling(2.0, "fan_in", "normal")
NEAR_ZERO = nn.initializers.variance_scaling(1e-4, "fan_in", "normal")


@dataclasses.dataclass(frozen=True)
class Layers:
    """Builds layers inside a compact module, with the settings that a whole network shares.

    Attributes:
        train: Whether batch norm uses, and records, the batch's statistics.
        dtype: The type of activations. Parameters and statistics stay in float32.
        axis_name: The pmap axis over which batch norm is synchronised.
        vmapped: Set under `nn.vmap` over parameters, where a convolution would become a grouped
            one, whose gradient is a hundred times slower on a CPU.
    """

    train: bool = False
    dtype: Any = jnp.float32
    axis_name: str | None = None
    vmapped: bool = False

    def conv(self, x: Array, width: int, size: int, name: str, stride: int = 1) -> Array:
        """A convolution without bias."""
        return Conv(width, size, stride, self.vmapped, name=name)(x.astype(self.dtype))

    def norm(self, x: Array, name: str, scale: Initializer = nn.initializers.ones) -> Array:
        """Batch norm."""
        return nn.BatchNorm(
            use_running_average=not self.train,
            momentum=0.9,
            dtype=self.dtype,
            axis_name=self.axis_name,
            scale_init=scale,
            name=name,
        )(x)

    def conv_norm(self, x: Array, width: int, size: int, name: str, stride: int = 1) -> Array:
        """A convolution `name.0` and its batch norm `name.1`."""
        return self.norm(self.conv(x, width, size, f"{name}.0", stride), f"{name}.1")

    def dense_norm(self, x: Array, width: int, name: str) -> Array:
        """A linear layer `name.0` and its batch norm `name.1`."""
        dense = nn.Dense(width, False, self.dtype, kernel_init=HE_NORMAL, name=f"{name}.0")
        return self.norm(dense(x), f"{name}.1")


class Conv(nn.Module):
    """A square convolution, padded equally on all sides, computed in its input's type."""

    width: int
    size: int
    stride: int = 1
    vmapped: bool = False
    kernel_init: Initializer = HE_NORMAL

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"]) -> Float[Array, "b h2 w2 width"]:
        shape = (self.size, self.size, x.shape[-1], self.width)
        kernel = self.param("kernel", self.kernel_init, shape).astype(x.dtype)
        if self.size == 1 or self.vmapped or x.shape[1] < self.size:
            return _convolve_patches(x, kernel, self.stride)
        return convolve(x, kernel, self.stride)


def convolve(x: Array, kernel: Float[Array, "k k in out"], stride: int = 1) -> Array:
    """XLA's convolution, with PyTorch's padding: "SAME" is lopsided at stride 2."""
    padding = [(len(kernel) // 2,) * 2] * 2
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)


def upsample(x: Float[Array, "b h w c"], like: Array) -> Array:
    """Nearest-neighbour upsampling to the height and width of `like`."""
    height, width = like.shape[1:3]
    factor = -(-height // x.shape[1])
    return x.repeat(factor, axis=1).repeat(factor, axis=2)[:, :height, :width]


def _convolve_patches(x: Array, kernel: Array, stride: int) -> Array:
    """`convolve` as one matrix product."""
    size, (height, width) = len(kernel), x.shape[1:3]
    padded = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    patches = [
        jax.lax.slice(
            padded,
            (0, i, j, 0),
            (len(x), i + height, j + width, x.shape[3]),
            (1, stride, stride, 1),
        )
        for i, j in itertools.product(range(size), repeat=2)
    ]
    return jnp.concatenate(patches, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])
