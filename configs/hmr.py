"""HMR, in SPIN's form. docs/training.md describes the fields.

python train.py --config=configs/hmr.py       the starter: minutes on a CPU, no download
python train.py --config=configs/hmr.py:h36m  ResNet-50 and SPIN's losses, for an accelerator
"""

import dataclasses

from ml_collections import ConfigDict

import dcgnet_jax
from hmr_jax import presets


def get_config(preset: str = "") -> ConfigDict:
    """The starter, or a named preset."""
    return presets.compose(preset, {"": _starter, "h36m": _h36m}, {})


def _h36m() -> ConfigDict:
    """SPIN's losses and optimiser, on Human3.6M alone and without its fitting in the loop."""
    model = dataclasses.asdict(dcgnet_jax.HmrSettings(trunk_weights="timm/resnet50.a1_in1k"))
    config = presets.common("hmr", "HMR in SPIN's form: ResNet-50 at 224 px on Human3.6M.", model)
    config.batch_size = 64
    config.augmentation.update(color=0.4, scale=0.25)
    losses = {"keypoints_2d_squared": 300.0, "keypoints_3d_squared": 300.0, "scale": 60.0}
    losses |= {"pose_squared": 60.0, "betas_squared": 0.06}
    presets.set_stages(config, {"main": presets.stage(config, 150_000, 5e-5, losses)})
    return config


def _starter() -> ConfigDict:
    config = _h36m()
    config.description = (
        "HMR starter: a small network on generated people, not the paper's recipe "
        "(for that, use --config=configs/hmr.py:h36m)."
    )
    presets.use_generated_people(config)
    config.batch_size = 16
    config.model.update(describer=192, width=192, dropout=0.0)
    mesh = {"pose": 5.0, "betas": 0.1, "keypoints_3d": 10.0}
    presets.lift_then_look(config, mesh, 3200, batch_size=128)
    return config
