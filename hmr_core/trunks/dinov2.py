"""DINOv2 (Oquab et al., 2023), frozen, with low-rank adapters (Hu et al., 2021).

The published weights are the `frozen` collection, under the transformers library's names. Only
the adapters are parameters.
"""

import contextlib
import functools
from typing import Any

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float

from hmr_core.layers import Layers
from hmr_core.products import product
from hmr_core.transformer import attend, gelu
from smpl_jax import InputError

PATCH = 14
_TRAINED_GRID = 37
_ADAPTER_SCALE = 0.5  # Adapters learn best at a lower rate than the layers above them.
_DOWN = nn.initializers.variance_scaling(1 / 3, "fan_out", "uniform")


class Dinov2(nn.Module):
    """Returns every block's tokens under the final layer norm. The first is the class token."""

    layers: Layers
    width: int = 384
    depth: int = 12
    heads: int = 6
    rank: int = 16
    first_adapted: int = 4

    @nn.compact
    def __call__(self, images: Float[Array, "b h w 3"]) -> list[Float[Array, "b tokens width"]]:
        x, outputs = self._embed(images), []
        if self.layers.narrow:
            kept, nearest_kept = _middle_tokens(*(side // PATCH for side in images.shape[1:3]))
            x = x[:, kept]
        for block in range(self.depth):
            x = self._block(f"encoder.layer.{block}", x, adapted=block >= self.first_adapted)
            outputs.append(x[:, nearest_kept] if self.layers.narrow else x)
        scale, bias = (self._frozen(f"layernorm.{name}", self.width) for name in ("weight", "bias"))
        return [_standardize(x) * scale + bias for x in outputs]

    def _embed(self, images: Array) -> Array:
        count, height, width, _ = images.shape
        rows, columns = height // PATCH, width // PATCH
        patches = images.reshape(count, rows, PATCH, columns, PATCH, 3).transpose(0, 1, 3, 5, 2, 4)
        name = "embeddings.patch_embeddings.projection"
        kernel = self._frozen(f"{name}.weight", self.width, 3, PATCH, PATCH).reshape(self.width, -1)
        x = product(
            self.layers.product_dtype, patches.reshape(count * rows * columns, -1), kernel, True
        )
        x = x.reshape(count, -1, self.width)

        table = self._frozen("embeddings.position_embeddings", 1, 1 + _TRAINED_GRID**2, self.width)
        by_row = _bicubic(rows) @ table[0, 1:].reshape(_TRAINED_GRID, -1)
        places = _bicubic(columns) @ by_row.reshape(rows, _TRAINED_GRID, -1)
        x += self._frozen(f"{name}.bias", self.width) + places.reshape(-1, self.width)
        first = self._frozen("embeddings.cls_token", 1, 1, self.width) + table[:, :1]
        return jnp.concatenate([first.repeat(count, axis=0), x], axis=1)

    def _block(self, name: str, x: Array, adapted: bool) -> Array:
        def vector(path: str) -> Array:
            return self._frozen(f"{name}.{path}", self.width)

        def linear(path: str, x: Array, width: int = self.width) -> Array:
            return self._linear(f"{name}.{path}", x, width, adapted)

        y = _standardize(x) * vector("norm1.weight") + vector("norm1.bias")
        q, k, v = (linear(f"attention.attention.{role}", y) for role in ("query", "key", "value"))
        y = linear("attention.output.dense", attend(q, k, v, self.heads, self.layers.product_dtype))
        x += vector("layer_scale1.lambda1") * y
        y = _standardize(x) * vector("norm2.weight") + vector("norm2.bias")
        y = linear("mlp.fc2", gelu(linear("mlp.fc1", y, 4 * self.width)))
        return x + vector("layer_scale2.lambda1") * y

    def _linear(self, name: str, x: Array, width: int, adapted: bool) -> Array:
        rows, dtype = x.reshape(-1, x.shape[-1]), self.layers.product_dtype
        merged = self.has_variable("frozen", f"{name}.merged")
        weight = self._frozen(f"{name}.{'merged' if merged else 'weight'}", width, x.shape[-1])
        if adapted and not merged:
            down = self.param(f"{name}.down", _DOWN, (self.rank, x.shape[-1]))
            up = self.param(f"{name}.up", nn.initializers.zeros, (self.rank, width))
            rows = _adapted(dtype, rows, weight, down, _ADAPTER_SCALE * up)
        else:
            rows = product(dtype, rows, weight, True)
        return (rows + self._frozen(f"{name}.bias", width)).reshape(*x.shape[:-1], width)

    def _frozen(self, name: str, *shape: int) -> Array:
        if self.is_initializing():
            return jnp.zeros(shape)
        value: Array = self.get_variable("frozen", name)
        if np.shape(value) != shape:
            raise InputError(
                f"The trunk's {name} is missing or is not {shape}. Set model.trunk_weights to "
                "DINOv2 weights of this size, such as facebook/dinov2-small."
            )
        return value


def merge_adapters(frozen: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
    """A network's frozen collection with its adapters added in, which no call then repeats."""
    flat, adapters = (traverse_util.flatten_dict(x, sep="/") for x in (frozen, params))
    for name in [key.removesuffix(".up") for key in adapters if key.endswith(".up")]:
        # One that does not fit is left for the check of shapes to name.
        with contextlib.suppress(KeyError, ValueError):
            change = _ADAPTER_SCALE * adapters[f"{name}.up"].T @ adapters[f"{name}.down"]
            flat[f"{name}.merged"] = flat[f"{name}.weight"] + change
            del flat[f"{name}.weight"]
    return traverse_util.unflatten_dict(flat, sep="/")


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _adapted(dtype: Any, x: Array, weight: Array, down: Array, up: Array) -> Array:
    """One product with the merged weight, and only thin ones for the adapter's gradient."""
    return _adapted_forward(dtype, x, weight, down, up)[0]


def _adapted_forward(dtype: Any, x: Array, weight: Array, down: Array, up: Array) -> Any:
    x, merged = x.astype(dtype), (weight + up.T @ down).astype(dtype)
    return product(dtype, x, merged, True), (x, merged, down, up)


def _adapted_backward(dtype: Any, saved: Any, cotangent: Array) -> Any:
    x, merged, down, up = saved
    narrowed = product(dtype, x, down, True)
    narrowed_cotangent = product(dtype, cotangent, up, True)
    return (
        product(dtype, cotangent, merged),
        None,
        product(dtype, narrowed_cotangent.T, x),
        product(dtype, narrowed.T, cotangent),
    )


_adapted.defvjp(_adapted_forward, _adapted_backward)


def _middle_tokens(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The class token and the middle columns' tokens; and which of them stands in for each."""
    y, x = np.indices((rows, columns))
    nearest = 1 + y * columns + x.clip(columns // 6, columns - 1 - columns // 6)
    return np.unique(np.append(0, nearest), return_inverse=True)


def _standardize(x: Array) -> Array:
    return jax.nn.standardize(x, epsilon=1e-6)


def _bicubic(size: int) -> np.ndarray:
    """The matrix that resamples one side of the position table. OpenCV's cubic is PyTorch's."""
    identity = np.eye(_TRAINED_GRID, dtype=np.float32)
    return cv2.resize(identity, (_TRAINED_GRID, size), interpolation=cv2.INTER_CUBIC)
