"""HRNet (Sun et al., 2019), with timm's parameter names."""

import flax.linen as nn
from jaxtyping import Array

from hmr_core.layers import Layers, upsample
from hmr_core.trunks.resnet import Blocks, Level


class HRNet(nn.Module):
    """Returns the `outputs` finest branches, at strides 4, 8, 16 and 32.

    Attributes:
        width: Channels of the finest branch; each further one doubles them.
        modules: How many exchanges each of stages 2, 3 and 4 has.
        blocks: Residual blocks in a branch between two exchanges.
    """

    layers: Layers
    width: int
    stem: int = 64
    modules: tuple[int, ...] = (1, 4, 3)
    blocks: int = 4
    first_level: Level = Level(256, 4, bottleneck=True)
    outputs: int = 1

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        layers = self.layers
        for number in (1, 2):
            x = layers.conv(x, self.stem, 3, f"conv{number}", stride=2)
            x = nn.relu(layers.norm(x, f"bn{number}"))
        x = layers.block(Blocks)(layers, self.first_level, name="layer1")(x)
        branches = [nn.relu(layers.conv_norm(x, self.width, 3, "transition1.0"))]
        for new, modules in enumerate(self.modules, 1):
            x = layers.conv_norm(x, self.width << new, 3, f"transition{new}.{new}.0", stride=2)
            branches.append(nn.relu(x))
            for module in range(modules):
                last = new == len(self.modules) and module == modules - 1
                outputs = self.outputs if last else len(branches)
                name = f"stage{new + 1}.{module}"
                branches = layers.block(Exchange)(layers, self.blocks, outputs, name=name)(branches)
            x = branches[-1]
        return branches


class Exchange(nn.Module):
    """Residual blocks on each branch, then every branch added to every other."""

    layers: Layers
    blocks: int
    outputs: int

    @nn.compact
    def __call__(self, branches: list[Array]) -> list[Array]:
        branches = [
            Blocks(self.layers, Level(x.shape[-1], self.blocks), name=f"branches.{index}")(x)
            for index, x in enumerate(branches)
        ]
        return [
            nn.relu(sum(self._carry(branches, source, target) for source in range(len(branches))))
            for target in range(self.outputs)
        ]

    def _carry(self, branches: list[Array], source: int, target: int) -> Array:
        x, width = branches[source], branches[target].shape[-1]
        name, halvings = f"fuse_layers.{target}.{source}", target - source
        if halvings < 0:
            return upsample(self.layers.conv_norm(x, width, 1, name), like=branches[target])
        for step in range(halvings - 1):
            x = nn.relu(self.layers.conv_norm(x, x.shape[-1], 3, f"{name}.{step}", stride=2))
        return self.layers.conv_norm(x, width, 3, f"{name}.{halvings - 1}", 2) if halvings else x
