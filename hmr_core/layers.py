"""Flax layers that behave like PyTorch's, each in the spelling that XLA runs fastest."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float

from hmr_core.products import convolve, patches, product, taps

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
        return BatchNorm(self.train, self.axis_name, scale, name=name)(x.astype(self.dtype))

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
        kernel = self.param("kernel", self.kernel_init, shape)
        # On a small map, XLA's CPU convolution spends more on transposing the kernel than on it.
        small = x.shape[1] <= _SMALL_MAP and jax.default_backend() == "cpu"
        return _convolve(x, kernel, self.stride, self.size == 1 or self.vmapped or small)


@functools.partial(jax.jit, static_argnums=(2, 3))  # Each shape is then traced once.
def _convolve(x: Array, kernel: Array, stride: int, as_product: bool) -> Array:
    if not as_product:
        return convolve(x, kernel.astype(x.dtype), stride)
    wide = patches(x, len(kernel), stride).astype(jnp.float32)
    rows = product(x.dtype, jax.lax.collapse(wide, 0, 3), jax.lax.collapse(kernel, 0, 3))
    return rows.reshape(*wide.shape[:3], -1).astype(x.dtype)


class BatchNorm(nn.Module):
    """`nn.BatchNorm` as one multiply-add, so that the gradient keeps no centred copy of x."""

    train: bool
    axis_name: str | None
    scale_init: Initializer

    @nn.compact
    def __call__(self, x: Float[Array, "*b c"]) -> Float[Array, "*b c"]:
        scale = self.param("scale", self.scale_init, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[-1:])
        var = self.variable("batch_stats", "var", jnp.ones, x.shape[-1:])
        y, moments = _normalize(x, scale, bias, (mean.value, var.value), self.train, self.axis_name)
        if self.train and not self.is_initializing():
            mean.value, var.value = moments
        return y


@functools.partial(jax.jit, static_argnums=(4, 5))
def _normalize(
    x: Array, scale: Array, bias: Array, running: Any, train: bool, axis_name: str | None
) -> tuple[Array, Any]:
    (mean, var), wide = running, x.astype(jnp.float32)
    if train:
        axes = tuple(range(x.ndim - 1))
        mean, squares = wide.mean(axes), (wide * wide).mean(axes)
        if axis_name:
            mean, squares = jax.lax.pmean(jnp.stack([mean, squares]), axis_name)
        var = jnp.maximum(squares - mean**2, 0)
        running = (0.9 * running[0] + 0.1 * mean, 0.9 * running[1] + 0.1 * var)
    gain = scale * jax.lax.rsqrt(var + 1e-5)
    gain, shift = jax.lax.optimization_barrier((gain, bias - mean * gain))
    return (wide * gain + shift).astype(x.dtype), running


class MapHead(NamedTuple):
    """A convolution with bias, whose maps start near zero."""

    kernel: Float[Array, "k k in out"]
    bias: Float[Array, " out"]

    @classmethod
    def of(cls, owner: nn.Module, name: str, inputs: int, width: int, size: int = 1) -> "MapHead":
        """Its parameters belong to `owner`."""
        kernel = owner.param(f"{name}_kernel", NEAR_ZERO, (size, size, inputs, width))
        return cls(kernel, owner.param(f"{name}_bias", nn.initializers.zeros, (width,)))

    def __call__(self, x: Float[Array, "b h w in"]) -> Float[Array, "b h w out"]:
        kernel = self.kernel.astype(x.dtype)
        return (x @ kernel[0, 0] if len(kernel) == 1 else convolve(x, kernel, 1)) + self.bias


def upsample(x: Float[Array, "b h w c"], like: Array) -> Array:
    """Nearest-neighbour upsampling to the height and width of `like`."""
    height, width = like.shape[1:3]
    factor = -(-height // x.shape[1])
    return x.repeat(factor, axis=1).repeat(factor, axis=2)[:, :height, :width]


def max_pool(x: Float[Array, "b h w c"]) -> Array:
    """3 x 3 with stride 2, for non-negative values. `nn.max_pool` has a far slower gradient."""
    for axis in (1, 2):
        x = functools.reduce(jnp.maximum, taps(x, axis, size=3, stride=2))
    return x
