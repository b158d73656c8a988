"""Sizes and switches: the fields of `config.model`. The defaults are the papers' networks."""

import dataclasses

from hmr_core import trunks
from smpl_jax import InputError

GROUP = 8
"""Channels that a group norm takes together."""


@dataclasses.dataclass(frozen=True)
class EncoderSettings:
    """How either extractor turns an image into one vector.

    Attributes:
        trunk: A name from `hmr_core.trunks.TRUNKS`.
        trunk_weights: A Hugging Face model or .safetensors file to start from; empty for none.
        describer: Not in the papers. With a width, the vector is not the mean of the trunk's last
            map but a perceptron's description of landmarks, which heatmaps find.
        outside_bias: Added in prediction to the log-odds that a landmark is outside the crop, for
            users' photos that are more often cut off than the training set's.
    """

    image_size: int = 224
    trunk: str = "resnet50"
    trunk_weights: str = ""
    describer: int = 0
    outside_bias: float = 0.0

    def __post_init__(self) -> None:
        trunks.map_size(self.trunk, self.image_size)


@dataclasses.dataclass(frozen=True)
class HmrSettings(EncoderSettings):
    """HMR's regressor, in SPIN's form."""

    width: int = 1024
    iterations: int = 3
    dropout: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropout >= 1:
            raise InputError(f"model.dropout is {self.dropout}; it must be under 1.")


@dataclasses.dataclass(frozen=True)
class CmrSettings(EncoderSettings):
    """CMR's graph network and parameter network.

    Attributes:
        level: Of the mesh's hierarchy: 0 keeps a quarter of the vertices, 1 a sixteenth.
        blocks: After the one that narrows to `width`.
        parameter_width: The parameter network's.
        as_released: GraphCMR's own mesh graphs, from beside the SMPL file, and the ReLU in its
            camera head, which can leave the camera constant. Its released weights need both.
    """

    level: int = 0
    width: int = 256
    blocks: int = 5
    parameter_width: int = 1024
    as_released: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_width(self.width)


@dataclasses.dataclass(frozen=True)
class RefinerSettings:
    """DC-GNet's own network: the fields of `config.model.refiner`.

    Attributes:
        level: The finest of the mesh's hierarchy that it works on.
        depth: How many times the encoder then keeps a quarter of the nodes.
        blocks: On each level, on the way down and on the way up.
        fused: Channels that each earlier output adds in Eq. 4.
        u_shaped: Table 1's U. Without it as many blocks stay on one level, and nothing is fused.
        learned_adjacency: Table 1's A.
        masked: Table 2. Nodes hidden in shape completion, of 1,723; other counts keep the share.
        patches: Rounds of smoothing that join the hidden nodes into holes; 0 scatters them.
    """

    level: int = 0
    depth: int = 1
    width: int = 256
    blocks: int = 2
    fused: int = 64
    u_shaped: bool = True
    learned_adjacency: bool = True
    masked: int = 200
    patches: int = 0

    def __post_init__(self) -> None:
        _check_width(self.width)
        if self.masked >= 1723:
            raise InputError(f"model.refiner.masked is {self.masked}; it must be under 1723.")

    @property
    def levels(self) -> range:
        """Those of the hierarchy that it uses."""
        return range(self.level, self.level + 1 + self.depth * self.u_shaped)


def _check_width(width: int) -> None:
    if width <= 0 or width % (2 * GROUP):
        raise InputError(f"A graph network's width is {width}; use a multiple of {2 * GROUP}.")
