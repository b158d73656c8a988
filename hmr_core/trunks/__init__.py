"""Image trunks by name, and the layer that makes any of them a dense feature extractor."""

import functools
from collections.abc import Callable

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float, UInt8

from hmr_core.layers import Layers, upsample
from hmr_core.trunks.hrnet import HRNet
from hmr_core.trunks.resnet import RESNET18, RESNET50, Level, ResNet

TRUNKS: dict[str, Callable[..., nn.Module]] = {
    "hrnet_w48": functools.partial(HRNet, width=48),
    "hrnet_w32": functools.partial(HRNet, width=32),
    "hrnet_w18": functools.partial(HRNet, width=18),
    "hrnet_tiny": functools.partial(
        HRNet, width=32, stem=32, modules=(1, 1), blocks=1, first_level=Level(32, 1)
    ),
    "resnet50": functools.partial(ResNet, levels=RESNET50),
    "resnet18": functools.partial(ResNet, levels=RESNET18),
}
STRIDE = 4
"""Of every trunk's finest map."""

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


class DenseFeatures(nn.Module):
    """A trunk's finest map, into which any coarser ones are fused from the top down."""

    layers: Layers
    trunk: str

    @nn.compact
    def __call__(self, images: UInt8[Array, "b h w 3"]) -> Float[Array, "b h/4 w/4 c"]:
        trunk = TRUNKS[self.trunk](self.layers, name="trunk")
        *finer, x = trunk((images - _IMAGENET_MEAN) / _IMAGENET_DEVIATION)
        for level, skip in reversed(list(enumerate(finer))):
            width = 64 << level
            x = upsample(self.layers.conv_norm(x, width, 1, f"reduce{level}"), like=skip)
            x = nn.relu(x + self.layers.conv_norm(skip, width, 1, f"lateral{level}"))
            x = nn.relu(self.layers.conv_norm(x, width, 3, f"fuse{level}"))
        return x
