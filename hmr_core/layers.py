"""Flax layers that behave like PyTorch's, each in the spelling that XLA runs fastest."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float

HE_NORMAL = nn.initializers.variance_scaling(2.0, "fan_in", "normal")
NEAR_ZERO = nn.initializers.variance_scaling(1e-4, "fan_in", "normal")

_SMALL_MAP = 8


@dataclasses.dataclass(frozen=True)
class Layers:
    """Builds layers inside a compact module, with the settings that a whole network shares.

    Attributes:
        train: Whether batch norm uses, and records, the batch's statistics.
        dtype: The type of activations. Parameters and statistics stay in float32.
        axis_name: The pmap axis over which batch norm is synchronised.
        vmapped: Set under `nn.vmap` over parameters, where a convolution would become a grouped
            one, whose gradient is a hundred times slower on a CPU.
        product_dtype: The type of the operands of a transformer's products. Its activations stay
            in float32.
        rematerialize: Whether blocks compute their activations again for the gradient.
        narrow: Whether everyone fits in the middle two thirds of their crop's width. A transformer
            trunk then skips the sides.
    """

    train: bool = False
    dtype: Any = jnp.float32
    axis_name: str | None = None
    vmapped: bool = False
    product_dtype: Any = jnp.float32
    rematerialize: bool = False
    narrow: bool = False

    def block(self, module: Any) -> Any:
        """A module class, whose inner activations are kept only if they are not to be remade."""
        return nn.remat(module) if self.rematerialize and self.train else module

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
        # On a small map, XLA's CPU convolution spends more on transposing the kernel than on it.
        small = x.shape[1] <= _SMALL_MAP and jax.default_backend() == "cpu"
        if self.size == 1 or self.vmapped or small:
            return patches(x, self.size, self.stride) @ kernel.reshape(-1, self.width)
        return convolve(x, kernel, self.stride)


def convolve(x: Array, kernel: Float[Array, "k k in out"], stride: int = 1) -> Array:
    """XLA's convolution, with PyTorch's padding: "SAME" is lopsided at stride 2."""
    padding = [(len(kernel) // 2,) * 2] * 2
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)


def map_head(owner: nn.Module, name: str, features: Array, width: int, size: int = 1) -> Array:
    """A convolution with bias, whose maps start near zero."""
    kernel = owner.param(f"{name}_kernel", NEAR_ZERO, (size, size, features.shape[-1], width))
    bias = owner.param(f"{name}_bias", nn.initializers.zeros, (width,))
    kernel = kernel.astype(features.dtype)
    return (features @ kernel[0, 0] if size == 1 else convolve(features, kernel)) + bias


def upsample(x: Float[Array, "b h w c"], like: Array) -> Array:
    """Nearest-neighbour upsampling to the height and width of `like`."""
    height, width = like.shape[1:3]
    factor = -(-height // x.shape[1])
    return x.repeat(factor, axis=1).repeat(factor, axis=2)[:, :height, :width]


def max_pool(x: Float[Array, "b h w c"]) -> Array:
    """3 x 3 with stride 2, for non-negative values. `nn.max_pool` has a far slower gradient."""
    for axis in (1, 2):
        x = functools.reduce(jnp.maximum, _taps(x, axis, size=3, stride=2))
    return x


def patches(x: Float[Array, "b h w c"], size: int, stride: int = 1) -> Array:
    """Each window's values side by side, which makes a convolution one matrix product."""
    rows = _taps(x, 1, size, stride)
    return jnp.concatenate([tap for row in rows for tap in _taps(row, 2, size, stride)], axis=-1)


def _taps(x: Array, axis: int, size: int, stride: int) -> list[Array]:
    """What each position of a sliding window sees along one axis, with zeros outside."""
    padded = jnp.pad(x, [(size // 2 * (own == axis),) * 2 for own in range(x.ndim)])
    return [jax.lax.slice_in_dim(padded, k, k + x.shape[axis], stride, axis) for k in range(size)]
