"""Image trunks by name, and the layer that makes any of them a dense feature extractor."""

import functools
from collections.abc import Callable

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float, UInt8

from hmr_core.layers import Layers, upsample
from hmr_core.trunks import dinov2, token_decoder
from hmr_core.trunks.hrnet import HRNet
from hmr_core.trunks.resnet import RESNET18, RESNET50, Level, ResNet
from smpl_jax import InputError

TRANSFORMERS: dict[str, Callable[..., nn.Module]] = {
    "dinov2_small": dinov2.Dinov2,
    "dinov2_base": functools.partial(dinov2.Dinov2, width=768, heads=12),
    "dinov2_tiny": functools.partial(dinov2.Dinov2, width=32, depth=2, heads=2, first_adapted=1),
}
"""The trunks whose published weights stay frozen. There are none for the tiny one, a test's."""
TRUNKS: dict[str, Callable[..., nn.Module]] = TRANSFORMERS | {
    "hrnet_w48": functools.partial(HRNet, width=48),
    "hrnet_w32": functools.partial(HRNet, width=32),
    "hrnet_w18": functools.partial(HRNet, width=18),
    "hrnet_tiny": functools.partial(
        HRNet, width=32, stem=32, modules=(1, 1), blocks=1, first_level=Level(32, 1)
    ),
    "resnet50": functools.partial(ResNet, levels=RESNET50),
    "resnet18": functools.partial(ResNet, levels=RESNET18),
}

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


def map_size(trunk: str, image_size: int) -> int:
    """The side of `DenseFeatures`' map. It refuses an unknown trunk or a size that cannot work."""
    if trunk not in TRUNKS:
        raise InputError(f"No trunk called {trunk}. Choose from {', '.join(TRUNKS)}.")
    patch, cells = (dinov2.PATCH, token_decoder.CELLS) if trunk in TRANSFORMERS else (16, 4)
    if image_size <= 0 or image_size % patch:
        raise InputError(f"An image_size is {image_size}; use a multiple of {patch}.")
    return image_size // patch * cells


def normalize(images: UInt8[Array, "*b 3"]) -> Float[Array, "*b 3"]:
    """RGB bytes as the trunks were trained to take them."""
    return (images - _IMAGENET_MEAN) / _IMAGENET_DEVIATION


class DenseFeatures(nn.Module):
    """A transformer's decoded tokens, or the finest map with the coarser ones fused into it."""

    layers: Layers
    trunk: str

    @nn.compact
    def __call__(self, images: UInt8[Array, "b h w 3"]) -> Float[Array, "b size size c"]:
        trunk = TRUNKS[self.trunk](self.layers, name="trunk")
        levels = trunk(normalize(images))
        if self.trunk in TRANSFORMERS:
            return token_decoder.TokenDecoder(self.layers, name="decoder")(levels)
        *finer, x = levels
        for level, skip in reversed(list(enumerate(finer))):
            width = 64 << level
            x = upsample(self.layers.conv_norm(x, width, 1, f"reduce{level}"), like=skip)
            x = nn.relu(x + self.layers.conv_norm(skip, width, 1, f"lateral{level}"))
            x = nn.relu(self.layers.conv_norm(x, width, 3, f"fuse{level}"))
        return x
