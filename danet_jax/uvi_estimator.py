"""The first stage: from an image to global and partial UVI maps (Section 4.1)."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from danet_jax import joint_tables as tables
from danet_jax import roi
from danet_jax.settings import Settings
from hmr_core.example import AnyArray
from hmr_core.landmarks import HEATMAP_SHARPNESS, locate
from hmr_core.layers import Layers, MapHead
from hmr_core.prediction import LANDMARKS, Landmarks
from hmr_core.trunks import DenseFeatures
from hmr_core.trunks.resnet import Blocks, Level
from smpl_jax import parts

_CLASSES = parts.NUM_PARTS + 1
_COARSE_CLASSES = int(parts.COARSE.max()) + 1


class UviMaps(NamedTuple):
    """U, V and a logit for each class, of which the first is the background."""

    u: Float[Array, "*b size size classes"]
    v: Float[Array, "*b size size classes"]
    logits: Float[Array, "*b size size classes"]


class Estimates(NamedTuple):
    """All that the first stage finds. Partial maps have the joint as their second axis."""

    whole: UviMaps
    coarse_logits: Float[Array, "b size size 15"]
    heatmaps: Float[Array, "b size size points"]
    joints: Float[Array, "b 24 2"]
    windows: roi.Windows
    partial: UviMaps
    landmarks: Landmarks | None = None
    features: Float[Array, "b size size c"] | None = None


def windows_on(
    whole: UviMaps,
    joints: Float[Array, "b 24 2"],
    alpha_beta: Float[AnyArray, "2 24"],
    settings: Settings,
    keys: PRNGKeyArray | None,
) -> roi.Windows:
    """The joints' windows, jittered in training. No gradient reaches the maps or the joints."""
    centres, probabilities = jax.lax.stop_gradient((joints, jax.nn.softmax(whole.logits)))
    visible = roi.visible_joints(probabilities, centres)
    options = (settings.fixed_scale, not settings.fixed_rotation)
    windows = roi.place_windows(centres, visible, alpha_beta, *options)
    return windows if keys is None else roi.jitter(windows, keys)


def cut_partial(whole: UviMaps, windows: roi.Windows, size: int) -> UviMaps:
    """Partial maps cut straight from the global ones, with a gradient for the windows' sizes."""
    shown = tables.PARTIAL_PARTS >= 0
    fields = (whole.u, whole.v, jax.nn.softmax(whole.logits))
    each = jnp.concatenate([x[..., tables.PARTIAL_PARTS] * shown for x in fields], axis=-1)
    sample = jax.vmap(roi.sample, (3, 1), 1)
    u, v, part = jnp.split(sample(each, roi.window_points(windows, size)), 3, axis=-1)
    part = part.at[..., 0].set(1 - part[..., 1:].sum(axis=-1))
    return UviMaps(u, v, jnp.log(part + 1e-4))


def partial_heads(
    owner: nn.Module, features: Array, windows: roi.Windows, settings: Settings
) -> Float[Array, "b 24 size size 21"]:
    """RoI pooling, and each joint's own head on its window."""
    sizes = (features.shape[-1], 3 * tables.PARTIAL_CLASSES, settings.head_size)
    heads = [MapHead.of(owner, f"partial{joint}", *sizes) for joint in range(tables.NUM_JOINTS)]
    points = roi.window_points(windows, settings.window_size)
    if jax.default_backend() != "cpu" or settings.window_size < features.shape[1]:
        pooled = jnp.unstack(roi.sample(features, points), axis=1)
        return jnp.stack([head(x) for head, x in zip(heads, pooled, strict=True)], axis=1)

    # One joint's large windows fit in the cache, and are quicker to sample again than to keep.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def one(own: tuple[MapHead, Array]) -> Array:
        return own[0](roi.sample(features, own[1]))

    stacked = jax.tree.map(lambda *x: jnp.stack(x), *heads)
    return jax.lax.map(one, (stacked, points.swapaxes(0, 1))).swapaxes(0, 1)


class UviEstimator(nn.Module):
    """One fully convolutional network under the global maps, heatmaps and 24 partial maps."""

    layers: Layers
    settings: Settings

    @nn.compact
    def __call__(
        self,
        images: UInt8[Array, "b h w 3"],
        alpha_beta: Float[AnyArray, "2 24"],
        keys: PRNGKeyArray | None,
    ) -> Estimates:
        features = DenseFeatures(self.layers, self.settings.trunk, name="features")(images)
        dense = self._head("global", features, 3 * _CLASSES + _COARSE_CLASSES)
        u, v, logits, coarse = jnp.split(dense, [_CLASSES, 2 * _CLASSES, 3 * _CLASSES], axis=-1)

        level = Level(features.shape[-1], self.settings.heatmap_blocks, bottleneck=True)
        joint_features = Blocks(self.layers, level, name="heatmap_blocks")(features)
        if self.settings.lifter:
            heatmaps = self._head("heatmap", joint_features, len(LANDMARKS))
            depths = self._head("depth", joint_features, len(LANDMARKS))
            outside = 0 if self.layers.train else self.settings.outside_bias
            landmarks = locate(heatmaps, depths, outside)
            joints = landmarks.positions[:, : tables.NUM_JOINTS]
        else:
            heatmaps, landmarks = self._head("heatmap", joint_features, tables.NUM_JOINTS), None
            joints = roi.soft_argmax(HEATMAP_SHARPNESS * heatmaps)

        whole = UviMaps(u, v, logits)
        windows = windows_on(whole, joints, jax.lax.stop_gradient(alpha_beta), self.settings, keys)
        u, v, logits = jnp.split(partial_heads(self, features, windows, self.settings), 3, axis=-1)
        partial = UviMaps(u, v, jnp.where(tables.PARTIAL_PARTS[:, None, None] >= 0, logits, -1e4))
        return Estimates(whole, coarse, heatmaps, joints, windows, partial, landmarks, features)

    def _head(self, name: str, features: Array, width: int) -> Array:
        return MapHead.of(self, name, features.shape[-1], width, self.settings.head_size)(features)
