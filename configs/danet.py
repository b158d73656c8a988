"""DaNet. docs/training.md describes the fields, and docs/results.md what the starter reaches.

python train.py --config=configs/danet.py         the starter: minutes on a CPU, no download
python train.py --config=configs/danet.py:lsp     real photos; prepare data/lsp and data/lspet
python train.py --config=configs/danet.py:photos  the shipped weights; see docs/model-card.md
python train.py --config=configs/danet.py:h36m    the paper's recipe, for an accelerator
python train.py --config=configs/danet.py:up3d    the same on UP-3D; needs SMPL
"""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

import danet_jax
from smpl_jax import InputError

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
    presets = {"": _starter, "lsp": _lsp, "photos": _photos, "h36m": _h36m, "up3d": _up3d}
    if preset not in presets:
        raise InputError(
            f"DaNet has no preset called {preset}. Choose lsp, photos, h36m, up3d or none."
        )
    return presets[preset]()


def _h36m() -> ConfigDict:
    """Section 5.1 of the paper. The other presets are changes to it."""
    config = ConfigDict()
    config.description = "DaNet as in the paper: HRNet-W48 at 224 px on Human3.6M."
    config.method = "danet"
    config.body = ""
    config.start_from = ""
    config.seed = 0
    config.batch_size = 16
    config.precision = "float32"
    config.log_every = 20
    config.checkpoint_every = 1000
    config.protocol = "h36m_p2"
    config.refine = False

    config.model = dataclasses.asdict(danet_jax.Settings())
    config.model.trunk_weights = "timm/hrnet_w48.ms_in1k"
    config.model.stream_weights = "timm/resnet18.a1_in1k"
    config.data = {
        "root": "data",
        "mix": "h36m",
        "generated": {"count": 4000, "held_out": 512, "size": 320, "backgrounds": "", "prior": ""},
    }
    config.augmentation = {
        "rotation": 30.0,
        "color": 0.3,
        "flip": 0.5,
        "scale": 0.0,
        "shift": 0.0,
        "occlusion": 0.0,
        "truncation": 0.0,
    }

    shared = {
        "data": config.data.get_ref("mix"),
        "learning_rate": 1e-4,
        "schedule": "constant",
        "drop_at": 0,
        "ramp": 0,
        "clip_norm": 0.0,
        "inputs": "images",
    }
    config.stage_order = ("warmup", "main")
    config.stages = {
        "warmup": shared | {"steps": 5_000, "trains": ("uvi",), "losses": _INTER_LOSSES},
        "main": shared | {"steps": 55_000, "trains": (), "losses": _INTER_LOSSES | _TARGET_LOSSES},
    }
    config.stages.main.drop_at = 25_000  # Step 30,000 of the run.
    config.max_steps = _all_steps(config)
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
    config.model.update(
        image_size=64,
        trunk="hrnet_tiny",
        trunk_weights="",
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
    config.protocol = config.data.mix = "generated"
    config.data.generated.update(count=8000, size=96)
    config.augmentation.update(rotation=10.0, color=0.1, scale=0.1, shift=0.04)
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
        own = {"steps": steps, "learning_rate": rate, "data": data, "trains": (*trains.split(),)}
        return config.stages.main.to_dict() | {"ramp": 100} | own | fields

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
    config.stage_order, config.stages = tuple(stages), ConfigDict(stages)
    config.max_steps = _all_steps(config)
    return config


def _all_steps(config: ConfigDict) -> Any:
    """A reference, so that it follows any stage whose steps are set on the command line."""
    return sum(stage.get_ref("steps") for stage in config.stages.values())


def _short_schedule(config: ConfigDict, warmup: int, main: int, learning_rate: float) -> None:
    """What learns most in few steps: a high, decaying rate and cross-entropy on the heatmaps."""
    config.stages.warmup.update(steps=warmup)
    config.stages.main.update(steps=main, schedule="cosine", ramp=30, drop_at=0)
    for stage in config.stages.values():
        stage.update(learning_rate=learning_rate, clip_norm=10.0)
        stage.losses.update(heatmap=0.0, heatmap_entropy=1.0)
