"""CMR. docs/training.md describes the fields.

python train.py --config=configs/cmr.py       the starter: minutes on a CPU, no download
python train.py --config=configs/cmr.py:h36m  ResNet-50 and CMR's losses, for an accelerator
"""

import dataclasses

from ml_collections import ConfigDict

import dcgnet_jax
from hmr_jax import presets


def get_config(preset: str = "") -> ConfigDict:
    """The starter, or a named preset."""
    return presets.compose(preset, {"": _starter, "h36m": _h36m}, {})


def _h36m() -> ConfigDict:
    """CMR's losses and optimiser, on Human3.6M alone."""
    model = dataclasses.asdict(dcgnet_jax.CmrSettings(trunk_weights="timm/resnet50.a1_in1k"))
    config = presets.common("cmr", "CMR as in its paper: ResNet-50 at 224 px on Human3.6M.", model)
    config.augmentation.update(color=0.4, scale=0.25)
    losses = dict.fromkeys(("vertices", "keypoints_2d_squared", "keypoints_3d_squared"), 1.0)
    losses |= {f"body_{name}": 1.0 for name in losses} | {"pose_squared": 1.0, "betas_squared": 0.1}
    presets.set_stages(config, {"main": presets.stage(config, 600_000, 3e-4, losses)})
    return config


def _starter() -> ConfigDict:
    config = _h36m()
    config.description = (
        "CMR starter: a small network on generated people, not the paper's recipe "
        "(for that, use --config=configs/cmr.py:h36m)."
    )
    presets.use_generated_people(config)
    config.model.update(describer=192, level=1, width=32, blocks=2, parameter_width=128)
    mesh = {"vertices": 10.0, "keypoints_3d": 10.0, "pose": 2.0, "betas": 0.1}
    presets.lift_then_look(config, mesh, 2500)
    return config
