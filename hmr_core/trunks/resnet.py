"""ResNet (He et al., 2016), with timm's parameter names."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
from jaxtyping import Array

from hmr_core.layers import Layers, max_pool


class Level(NamedTuple):
    """A run of residual blocks, of which the first has the stride."""

    width: int
    blocks: int
    stride: int = 1
    bottleneck: bool = False


RESNET18 = (Level(64, 2), Level(128, 2, 2), Level(256, 2, 2), Level(512, 2, 2))
RESNET50 = (
    Level(256, 3, 1, True),
    Level(512, 4, 2, True),
    Level(1024, 6, 2, True),
    Level(2048, 3, 2, True),
)


class Blocks(nn.Module):
    """One level. Each block starts as the identity, which lets deep stacks train from scratch."""

    layers: Layers
    level: Level

    @nn.compact
    def __call__(self, x: Array) -> Array:
        layers, (width, blocks, stride, bottleneck) = self.layers, self.level
        for block in range(blocks):
            if bottleneck:
                convs = [(width // 4, 1, 1), (width // 4, 3, stride), (width, 1, 1)]
            else:
                convs = [(width, 3, stride), (width, 3, 1)]
            y = x
            for number, (channels, size, step) in enumerate(convs, 1):
                y = layers.conv(y, channels, size, f"{block}.conv{number}", step)
                if number < len(convs):
                    y = nn.relu(layers.norm(y, f"{block}.bn{number}"))
            y = layers.norm(y, f"{block}.bn{len(convs)}", nn.initializers.zeros)
            if stride > 1 or x.shape != y.shape:
                x = layers.conv_norm(x, width, 1, f"{block}.downsample", stride)
            x, stride = jax.lax.optimization_barrier(nn.relu(x + y)), 1
        return x


class ResNet(nn.Module):
    """Returns the output of every level. The stem, if it has a width, divides the size by 4."""

    layers: Layers
    levels: Sequence[Level]
    stem: int = 64

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        if self.stem:
            x = nn.relu(self.layers.norm(self.layers.conv(x, self.stem, 7, "conv1", 2), "bn1"))
            x = max_pool(x)
        maps = []
        for number, level in enumerate(self.levels, 1):
            x = self.layers.block(Blocks)(self.layers, Level(*level), name=f"layer{number}")(x)
            maps.append(x)
        return maps
