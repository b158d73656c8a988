"""DaNet's sizes and switches. The defaults are the paper's network."""

import dataclasses

from hmr_core import trunks
from hmr_core.trunks.resnet import RESNET18, Level
from smpl_jax.errors import choose

_REPRESENTATIONS = ("uvi", "segmentation", "features")
_REFINEMENTS = ("position_aided", "direct", "none")


@dataclasses.dataclass(frozen=True)
class Settings:
    """The fields of `config.model`.

    Attributes:
        trunk: A name from `hmr_core.trunks.TRUNKS`.
        trunk_weights: A Hugging Face model or .safetensors file to start from; empty for none.
            A transformer needs one, and keeps it frozen.
        stream_weights: The same for the streams, if they have ResNet-18's levels.
        window_size: The side of the partial UVI maps.
        heatmap_blocks: Bottleneck blocks before the heatmaps.
        head_size: The side of the kernels that give the maps.
        stream_width: Channels that the streams first bring their UVI maps to.
        stream_stem: Whether the streams have ResNet's stem, which is too coarse for small maps.
        global_levels: The global stream's ResNet, as (width, blocks, stride).
        local_levels: The ResNet that the local streams share; empty for the global one alone.
        joint_level: Each joint's own blocks. Their width is that of all later features.
        soft_parts: Not in the paper. Feed the streams part probabilities instead of one-hot
            maps, so that keypoint losses on photos can reach the part logits.
        joint_hint: Not in the paper. The width of a perceptron that tells the streams where the
            2D joints are, which the windows hide from them; 0 for none.
        project_rotations: Not in the paper. Skin with true rotations in training too, so that
            the point losses cannot be met by squashing limbs.
        lifter: Not in the paper. The width of a perceptron that makes a first guess for the
            streams to correct, from the heatmaps' joints and their depths; 0 for none.
        outside_bias: Added in prediction to the log-odds that a landmark is outside the crop, for
            users' photos that are more often cut off than the training set's.
        representation: Table 3. What the global stream is given: "uvi", "segmentation" or the
            trunk's "features".
        fixed_scale: Table 4. Half the side of every window; 0 to follow the bones.
        fixed_rotation: Table 4. Whether no window turns.
        refinement: Table 5: "position_aided", "direct" or "none".
        learn_windows: Whether Eq. 2's alpha and beta are parameters, the module `windows`. They
            learn only in a stage whose inputs are labels, which are then left true.
    """

    image_size: int = 224
    trunk: str = "hrnet_w48"
    trunk_weights: str = ""
    stream_weights: str = ""
    window_size: int = 56
    heatmap_blocks: int = 3
    head_size: int = 3
    stream_width: int = 64
    stream_stem: bool = True
    global_levels: tuple[Level, ...] = RESNET18
    local_levels: tuple[Level, ...] = RESNET18[:3]
    joint_level: tuple[int, int, int] = (128, 2, 2)
    soft_parts: bool = False
    joint_hint: int = 0
    project_rotations: bool = False
    lifter: int = 0
    outside_bias: float = 0.0
    representation: str = "uvi"
    fixed_scale: float = 0.0
    fixed_rotation: bool = False
    refinement: str = "position_aided"
    learn_windows: bool = False

    def __post_init__(self) -> None:
        trunks.map_size(self.trunk, self.image_size)
        choose("representation", self.representation, dict.fromkeys(_REPRESENTATIONS))
        choose("refinement", self.refinement, dict.fromkeys(_REFINEMENTS))
