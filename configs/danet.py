"""DaNet. docs/training.md describes the fields, and docs/results.md what the starter reaches.

python train.py --config=configs/danet.py         the starter: minutes on a CPU, no download
python train.py --config=configs/danet.py:lsp     real photos; prepare data/lsp and data/lspet
python train.py --config=configs/danet.py:photos  the shipped weights; see docs/model-card.md
python train.py --config=configs/danet.py:h36m    the paper's recipe, for an accelerator
python train.py --config=configs/danet.py:up3d    the same on UP-3D; needs SMPL

Ablations are added to any of them, as in `h36m+direct`; docs/danet.md lists them.
"""

import dataclasses
import functools
from typing import Any

from ml_collections import ConfigDict

import danet_jax
from hmr_core.trunks.resnet import RESNET50
from hmr_jax import presets

# The paper gives no weights, only that they bring the terms to similar scales.
_INTER_LOSSES = {  # Eq. 3
    "part": 1.0,
    "uv": 1.0,
    "coarse_part": 1.0,
    "partial_part": 1.0,
    "partial_uv": 1.0,
    "heatmap": 10.0,
    "heatmap_entropy": 0.0,
    "joints_2d": 5.0,
}
_TARGET_LOSSES = {  # Eq. 5, then the refinement's loss
    "pose": 5.0,
    "betas": 0.2,
    "camera": 2.0,
    "orthogonality": 1.0,
    "vertices": 5.0,
    "keypoints_3d": 5.0,
    "keypoints_2d": 5.0,
    "positions": 5.0,
}


def get_config(preset: str = "") -> ConfigDict:
    """The starter, or a named preset."""
    recipes = {"": _starter, "lsp": _lsp, "photos": _photos, "h36m": _h36m, "up3d": _up3d}
    unrefined = functools.partial(_refine, "none")
    changes: dict[str, presets.Change] = {
        "features": functools.partial(_global_only, "features"),
        "segmentation": functools.partial(_global_only, "segmentation"),
        "global": functools.partial(_global_only, "uvi"),
        "fixed_scale": functools.partial(unrefined, fixed_scale=0.3),
        "fixed_rotation": functools.partial(unrefined, fixed_rotation=True),
        "unrefined": unrefined,
        "direct": functools.partial(_refine, "direct"),
        "learn_windows": _learn_windows,
    }
    return presets.compose(preset, recipes, changes)


def _h36m() -> ConfigDict:
    """Section 5.1 of the paper. The other presets are changes to it."""
    description = "DaNet as in the paper: HRNet-W48 at 224 px on Human3.6M."
    config = presets.common("danet", description, dataclasses.asdict(danet_jax.Settings()))
    config.model.trunk_weights = "timm/hrnet_w48.ms_in1k"
    config.model.stream_weights = "timm/resnet18.a1_in1k"
    stages = {
        "warmup": presets.stage(config, 5_000, 1e-4, _INTER_LOSSES, trains=("uvi",)),
        # The rate drops at step 30,000 of the run.
        "main": presets.stage(config, 55_000, 1e-4, _INTER_LOSSES | _TARGET_LOSSES, drop_at=25_000),
    }
    presets.set_stages(config, stages)
    return config


def _up3d() -> ConfigDict:
    config = _h36m()
    config.description = "DaNet as in the paper: HRNet-W48 at 224 px on UP-3D."
    config.protocol = config.data.mix = "up3d"
    return config


def _starter() -> ConfigDict:
    config = _h36m()
    config.description = (
        "DaNet starter: a small network on generated people, not the paper's recipe "
        "(for that, use --config=configs/danet.py:h36m)."
    )
    presets.use_generated_people(config)
    config.model.update(
        stream_weights="",
        window_size=6,
        heatmap_blocks=1,
        stream_width=24,
        stream_stem=False,
        global_levels=((32, 1, 2), (64, 1, 2)),
        local_levels=((32, 1, 2),),
        joint_level=(32, 1, 2),
        soft_parts=True,
        joint_hint=256,
        project_rotations=True,
    )
    _short_schedule(config, warmup=1800, main=1500, learning_rate=4e-3)
    config.stages.warmup.ramp = 150
    return config


def _lsp() -> ConfigDict:
    config = _starter()
    config.description = (
        "DaNet with an ImageNet ResNet-18, on LSP, LSP Extended and generated people."
    )
    config.protocol = "lsp_validation"
    config.model.update(
        image_size=128, trunk="resnet18", trunk_weights="timm/resnet18.a1_in1k", window_size=8
    )
    config.data.mix = "generated=6,lsp=4,lspet=6"
    config.data.generated.size = 180
    config.augmentation.update(rotation=30.0, color=0.3, scale=0.2, shift=0.05, occlusion=0.2)
    _short_schedule(config, warmup=700, main=1800, learning_rate=1.5e-3)
    config.stages.warmup.ramp = 0
    for stage in config.stages.values():
        stage.losses.heatmap_entropy = 2.0
    config.stages.main.losses.keypoints_2d = 20.0
    return config


def _photos() -> ConfigDict:
    config = _starter()
    config.description = (
        "DaNet with adapters on DINOv2, on fitted LSP photos and generated people: the recipe of "
        "the shipped weights."
    )
    config.update(protocol="lsp_validation", checkpoint_every=400, refine=True)
    config.model.update(
        image_size=168,
        trunk="dinov2_small",
        trunk_weights="facebook/dinov2-small",
        window_size=8,
        heatmap_blocks=0,
        head_size=1,
        global_levels=((32, 1, 2), (48, 1, 2), (64, 1, 2)),
        joint_hint=0,
        lifter=512,
        outside_bias=2.0,
    )
    config.data.generated.update(count=20_000, size=236)
    config.augmentation.update(
        rotation=30.0, color=0.3, scale=0.22, shift=0.07, occlusion=0.25, truncation=0.2
    )

    maps = {"part": 1.0, "uv": 0.5, "coarse_part": 0.5, "partial_part": 0.2, "partial_uv": 0.2}
    maps |= {"heatmap_entropy": 2.0, "depth": 10.0, "bone_depth": 20.0}
    guess = {"guess_pose": 5.0, "guess_points": 10.0, "guess_betas": 0.1}
    mesh = _TARGET_LOSSES | {"camera": 0.0, "positions": 1.0}

    def stage(steps: int, rate: float, data: str, trains: str, **fields: Any) -> dict[str, Any]:
        own: dict[str, Any] = {"data": data, "trains": (*trains.split(),)}
        return presets.short_stage(config, steps, rate, **own | fields)

    fitted = "generated=6,lsp_fitted=2,lspet_fitted=8"
    poses = "generated=10,lsp_fitted=2,lspet_fitted=4"
    drawn = "generated=7,lsp_fitted=1"
    captured = "motion=10,generated=2,lsp_refitted=2,lspet_refitted=2"
    refitted = "motion=5,generated=2,lsp_refitted=2,lspet_refitted=7"
    lifting: dict[str, Any] = {"losses": guess, "inputs": "poses", "batch_size": 256}
    stages = {
        "warmup": stage(2400, 1.4e-3, fitted, "uvi", losses=maps, image_size=140),
        "lift": stage(10_000, 2e-3, poses, "lifter", **lifting),
        "maps": stage(600, 1e-3, drawn, "regressor", losses=mesh, inputs="labels", batch_size=32),
        "relift": stage(4000, 1e-3, captured, "lifter", **lifting),
        "main": stage(1500, 7e-4, refitted, "", losses=maps | mesh, gently=("lifter",)),
    }
    # Users' photos are sharper than LSP's, and more often cut off, crowded or dim.
    stages["everyday"] = stages["main"] | {
        "steps": 2200,
        "learning_rate": 8e-4,
        "data": "motion=2,motion_large=2,generated=1,lsp_refitted=3,lspet_refitted=8",
        "augmentation": {
            "rotation": 22.0,
            "color": 0.2,
            "truncation": 0.5,
            "bystander": 0.2,
            "softening": 0.3,
            "sharpening": 0.4,
            "fading": 0.15,
        },
    }
    presets.set_stages(config, stages)
    return config


def _refine(refinement: str, config: ConfigDict, **fields: Any) -> None:
    """Table 5. Table 4's rows with local streams have no refinement either."""
    config.model.update(refinement=refinement, **fields)
    _drop_losses(config, "positions")


def _global_only(representation: str, config: ConfigDict) -> None:
    """Table 3, and the first row of Table 4, whose one stream is as large as all of DaNet's."""
    config.model.update(representation=representation, local_levels=(), joint_hint=0)
    if config.model.stream_stem:
        config.model.update(global_levels=RESNET50, stream_weights="timm/resnet50.a1_in1k")
    _drop_losses(config, "positions", "partial_part", "partial_uv")


def _learn_windows(config: ConfigDict) -> None:
    """First a stage in which true maps teach Eq. 2's alpha and beta, and the streams."""
    config.model.learn_windows = True
    main = config.stages.main
    losses = {name: main.losses[name] for name in _TARGET_LOSSES}
    rate, steps = min(main.learning_rate, 1e-3), main.steps // 5
    first = presets.stage(config, steps, rate, losses, trains=("windows", "regressor"))
    later = {name: config.stages[name] for name in config.stage_order}
    presets.set_stages(config, {"windows": first | {"inputs": "labels"}} | later)


def _drop_losses(config: ConfigDict, *names: str) -> None:
    for stage in config.stages.values():
        stage.losses.update({name: 0.0 for name in names if name in stage.losses})


def _short_schedule(config: ConfigDict, warmup: int, main: int, learning_rate: float) -> None:
    """What learns most in few steps: a high, decaying rate and cross-entropy on the heatmaps."""
    config.stages.warmup.update(steps=warmup)
    config.stages.main.update(steps=main, schedule="cosine", ramp=30, drop_at=0)
    for stage in config.stages.values():
        stage.update(learning_rate=learning_rate, clip_norm=10.0)
        stage.losses.update(heatmap=0.0, heatmap_entropy=1.0)
