"""DETR (Carion et al., 2020), for inference, on weights under the transformers library's names."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from hmr_core import trunks
from hmr_core.layers import Layers
from hmr_core.trunks import pretrained

STRIDE = 32
PERSON = 1
"""Among COCO's classes."""

_BACKBONE = "model.backbone.conv_encoder.model."
_WIDTH, _HEADS, _LAYERS = 256, 8, 6

Weights = dict[str, Any]


def arrange(tensors: Mapping[str, np.ndarray]) -> Weights:
    """The published tensors, as `detect` takes them."""
    rest = {key: value for key, value in tensors.items() if not key.startswith(_BACKBONE)}
    return rest | {"backbone": pretrained.as_variables(tensors, _BACKBONE)}


def detect(
    weights: Weights, canvas: UInt8[Array, "height width 3"], size: Int[Array, "2"]
) -> tuple[Float[Array, "100 92"], Float[Array, "100 4"]]:
    """Class logits and boxes for a picture of `size` (height, width) in the canvas's corner.

    A box is its centre, width and height, as shares of the picture's.
    """
    shown = (jnp.indices(canvas.shape[:2]) < size[:, None, None]).all(axis=0)
    image = jnp.where(shown[..., None], trunks.normalize(canvas), 0)
    levels: Any = trunks.TRUNKS["resnet50"](Layers()).apply(weights["backbone"], image[None])
    memory = _linear(weights, "model.input_projection", jax.lax.collapse(levels[-1], 0, 3))
    shown = shown[::STRIDE, ::STRIDE]
    places, mask = _places(shown), shown.reshape(1, 1, -1)

    for layer in range(_LAYERS):
        name, placed = f"model.encoder.layers.{layer}", memory + places
        memory = _attend(weights, f"{name}.self_attn", memory, (placed, placed, memory), mask)
        memory = _perceptron(weights, name, memory)

    queries = weights["model.query_position_embeddings.weight"]
    x = jnp.zeros_like(queries)
    for layer in range(_LAYERS):
        name = f"model.decoder.layers.{layer}"
        x = _attend(weights, f"{name}.self_attn", x, (x + queries, x + queries, x), None)
        roles = (x + queries, memory + places, memory)
        x = _perceptron(weights, name, _attend(weights, f"{name}.encoder_attn", x, roles, mask))

    boxes = x = _norm(weights, "model.decoder.layernorm", x)
    for layer, activation in enumerate((jax.nn.relu, jax.nn.relu, jax.nn.sigmoid)):
        boxes = activation(_linear(weights, f"bbox_predictor.layers.{layer}", boxes))
    return _linear(weights, "class_labels_classifier", x), boxes


def _places(shown: Bool[Array, "rows columns"]) -> Float[Array, "rows*columns 256"]:
    """Sines and cosines of each cell's place in the picture, y first."""
    counts = jnp.stack([shown.cumsum(axis=0), shown.cumsum(axis=1)], axis=-1)
    turns = counts / (jnp.stack([*jnp.meshgrid(shown.sum(0), shown.sum(1))], axis=-1) + 1e-6)
    angles = 2 * np.pi * turns[..., None] / np.logspace(0, 4, _WIDTH // 4, endpoint=False)
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1).reshape(-1, _WIDTH)


def _attend(
    weights: Weights, name: str, x: Array, roles: tuple[Array, ...], mask: Array | None
) -> Array:
    query, key, value = (
        _linear(weights, f"{name}.{letter}_proj", role).reshape(len(role), _HEADS, -1)
        for letter, role in zip("qkv", roles, strict=True)
    )
    attended = jax.nn.dot_product_attention(query, key, value, mask=mask).reshape(x.shape)
    return _norm(weights, f"{name}_layer_norm", x + _linear(weights, f"{name}.out_proj", attended))


def _perceptron(weights: Weights, name: str, x: Array) -> Array:
    change = _linear(weights, f"{name}.fc2", jax.nn.relu(_linear(weights, f"{name}.fc1", x)))
    return _norm(weights, f"{name}.final_layer_norm", x + change)


def _linear(weights: Weights, name: str, x: Array) -> Array:
    return x @ weights[f"{name}.weight"].reshape(-1, x.shape[-1]).T + weights[f"{name}.bias"]


def _norm(weights: Weights, name: str, x: Array) -> Array:
    standard = jax.nn.standardize(x, epsilon=1e-5)
    return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]
