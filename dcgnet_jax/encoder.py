"""From an image to the one vector that both extractors start from."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from dcgnet_jax.settings import EncoderSettings
from hmr_core import describing, landmarks, trunks
from hmr_core.layers import Layers, MapHead
from hmr_core.prediction import LANDMARKS, Landmarks


class Encoding(NamedTuple):
    """The vector and, with a describer, what it describes."""

    features: Float[Array, "b c"]
    landmarks: Landmarks | None = None
    heatmaps: Float[Array, "b size size landmarks"] | None = None


def encode(
    layers: Layers, settings: EncoderSettings, inputs: UInt8[Array, "b h w 3"] | Landmarks
) -> Encoding:
    """Adds the module `encoder`, which landmarks in place of images skip, and any `describer`."""
    if isinstance(inputs, Landmarks):
        seen, heatmaps = inputs, None
    elif settings.describer:
        seen, heatmaps = LandmarkFinder(layers, settings, name="encoder")(inputs)
    else:
        return Encoding(PooledTrunk(layers, settings.trunk, name="encoder")(inputs))
    features = Describer(layers, settings.describer, name="describer")(jax.lax.stop_gradient(seen))
    return Encoding(features, seen, heatmaps)


class PooledTrunk(nn.Module):
    """The mean of the trunk's last map, or of its last tokens."""

    layers: Layers
    trunk: str

    @nn.compact
    def __call__(self, images: UInt8[Array, "b h w 3"]) -> Float[Array, "b c"]:
        last = trunks.TRUNKS[self.trunk](self.layers, name="trunk")(trunks.normalize(images))[-1]
        return last.mean(axis=tuple(range(1, last.ndim - 1)), dtype=jnp.float32)


class LandmarkFinder(nn.Module):
    """Heatmaps and depths. Its names are those of DaNet's `uvi`, so it can start from that."""

    layers: Layers
    settings: EncoderSettings

    @nn.compact
    def __call__(self, images: UInt8[Array, "b h w 3"]) -> tuple[Landmarks, Array]:
        features = trunks.DenseFeatures(self.layers, self.settings.trunk, name="features")(images)
        heatmaps, depths = (
            MapHead.of(self, x, features.shape[-1], len(LANDMARKS))(features)
            for x in ("heatmap", "depth")
        )
        outside = 0 if self.layers.train else self.settings.outside_bias
        return landmarks.locate(heatmaps, depths, outside), heatmaps


class Describer(nn.Module):
    """Its names are those of DaNet's `lifter`."""

    layers: Layers
    width: int

    @nn.compact
    def __call__(self, seen: Landmarks) -> Float[Array, "b width"]:
        return describing.describe(self.layers, seen, self.width)
