"""The global and local streams, which turn UVI maps into features (Section 4.2)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from danet_jax.settings import Settings
from danet_jax.uvi_estimator import UviMaps
from hmr_core.layers import Layers
from hmr_core.trunks.resnet import Blocks, Level, ResNet


def per_joint(module: Any) -> Any:
    """A module class that gives each joint, on the second axis, weights of its own."""
    own: Any = {"params": 0, "batch_stats": 0}
    return nn.vmap(module, variable_axes=own, split_rngs={"params": True}, in_axes=1, out_axes=1)


def channels(maps: UviMaps, settings: Settings) -> Float[Array, "*b size size c"]:
    """What a stream is given: the parts, and U and V under the winning one."""
    if settings.soft_parts:
        part = jax.nn.softmax(maps.logits)
    else:
        part = jax.nn.one_hot(maps.logits.argmax(axis=-1), maps.logits.shape[-1])
    if settings.representation == "segmentation":
        return part
    # The background's U and V are never supervised, so they must not get through.
    foreground = part.at[..., 0].set(0)
    return jnp.concatenate([maps.u * foreground, maps.v * foreground, part], axis=-1)


class Stream(nn.Module):
    """A ResNet on maps of any number of channels."""

    layers: Layers
    settings: Settings
    levels: Sequence[Level]

    @nn.compact
    def __call__(self, x: Float[Array, "b size size inputs"]) -> Float[Array, "b h w c"]:
        width = self.settings.stream_width
        x = nn.relu(self.layers.conv_norm(x, width, 1, "adapter"))
        stem = width if self.settings.stream_stem else 0
        return ResNet(self.layers, self.levels, stem, name="resnet")(x)[-1]


class LocalStreams(nn.Module):
    """One stream that all joints share, then residual blocks for each: the rotation features."""

    layers: Layers
    settings: Settings

    @nn.compact
    def __call__(self, partial: UviMaps) -> Float[Array, "b 24 width"]:
        folded = jax.lax.collapse(channels(partial, self.settings), 0, 2)
        x = Stream(self.layers, self.settings, self.settings.local_levels, name="shared")(folded)
        x = x.reshape(*partial.u.shape[:2], *x.shape[1:])
        layers = dataclasses.replace(self.layers, vmapped=True)
        x = per_joint(Blocks)(layers, Level(*self.settings.joint_level), name="joints")(x)
        return x.mean(axis=(2, 3))


class JointHint(nn.Module):
    """A residual perceptron on the 2D joints; see `Settings.joint_hint`."""

    layers: Layers
    width: int

    @nn.compact
    def __call__(self, joints: Float[Array, "b 24 2"], context: Float[Array, "b c"]) -> Array:
        x = self.layers.dense_norm(joints.reshape(len(joints), -1), self.width, "joints")
        x = nn.relu(x + 0.3 * self.layers.dense_norm(context, self.width, "context"))
        for block in range(2):
            x += nn.relu(self.layers.dense_norm(x, self.width, f"block{block}"))
        return x
