"""What every config file shares: the common fields, and how presets are named and changed."""

import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from smpl_jax import InputError

Change = Callable[[ConfigDict], None]


def common(method: str, description: str, model: Mapping[str, Any]) -> ConfigDict:
    """A config for Human3.6M that still lacks its stages. docs/training.md has the fields."""
    config = ConfigDict()
    config.description = description
    config.method = method
    config.model = ConfigDict(dict(model))
    config.body = ""
    config.start_from = ""
    config.borrow = ""
    config.seed = 0
    config.batch_size = 16
    config.accumulate = 1
    config.rematerialize = False
    config.precision = "float32"
    config.log_every = 20
    config.checkpoint_every = 1000
    config.protocol = "h36m_p2"
    config.refine = False
    config.data = {
        "root": "data",
        "mix": "h36m",
        "generated": {"count": 4000, "held_out": 512, "size": 320, "backgrounds": "", "prior": ""},
    }
    config.augmentation = {"rotation": 30.0, "color": 0.3, "flip": 0.5} | dict.fromkeys(
        [
            "scale",
            "shift",
            "occlusion",
            "truncation",
            "bystander",
            "softening",
            "sharpening",
            "fading",
        ],
        0.0,
    )
    return config


def stage(
    config: ConfigDict, steps: int, rate: float, losses: Mapping[str, float], **fields: Any
) -> dict[str, Any]:
    """A stage that trains everything on the config's mix at a constant rate, but for `fields`."""
    usual = {"data": config.data.get_ref("mix"), "trains": (), "inputs": "images"}
    usual |= {"schedule": "constant", "drop_at": 0, "ramp": 0, "clip_norm": 0.0}
    return usual | {"steps": steps, "learning_rate": rate, "losses": dict(losses)} | fields


def short_stage(
    config: ConfigDict, steps: int, rate: float, losses: Mapping[str, float], **fields: Any
) -> dict[str, Any]:
    """`stage` on the schedule that learns most in few steps: a high rate that decays."""
    usual = {"schedule": "cosine", "ramp": 100, "clip_norm": 10.0}
    return stage(config, steps, rate, losses, **usual | fields)


def set_stages(config: ConfigDict, stages: Mapping[str, Any]) -> None:
    """Replace the schedule. `max_steps` follows any stage whose steps are changed later."""
    config.stage_order, config.stages = tuple(stages), ConfigDict(dict(stages))
    config.max_steps = sum(each.get_ref("steps") for each in config.stages.values())


def use_generated_people(config: ConfigDict) -> None:
    """The data of every starter, for a tiny HRNet at 64 pixels."""
    config.model.update(image_size=64, trunk="hrnet_tiny", trunk_weights="")
    config.protocol = config.data.mix = "generated"
    config.data.generated.update(count=8000, size=96)
    config.augmentation.update(rotation=10.0, color=0.1, scale=0.1, shift=0.04)


def lift_then_look(
    config: ConfigDict, mesh_losses: Mapping[str, float], steps: int, **lifting: Any
) -> None:
    """The extractors' starter stages: from landmarks to a mesh, and then from images."""
    maps = {"heatmap_entropy": 1.0, "depth": 5.0, "bone_depth": 10.0}
    upper = ("describer", "extractor")
    lift = short_stage(config, 1500, 2e-3, mesh_losses, trains=upper, inputs="poses", **lifting)
    main = short_stage(config, steps, 4e-3, {**maps, **mesh_losses}, gently=upper)
    set_stages(config, {"lift": lift, "main": main})


def compose(
    preset: str, recipes: Mapping[str, Callable[[], ConfigDict]], changes: Mapping[str, Change]
) -> ConfigDict:
    """The config that `RECIPE+CHANGE+...` names. With no recipe it is the starter's."""
    names = preset.split("+")
    config = recipes[names.pop(0) if names[0] in recipes else ""]()
    for name in names:
        if name not in changes:
            more = f", and add any of +{' +'.join(changes)}" if changes else ""
            raise InputError(
                f"{config.method} has no preset called {name}. Choose "
                f"{', '.join(filter(None, recipes))} or none{more}."
            )
        changes[name](config)
    config.description += f" Changed by: {', '.join(names)}." if names else ""
    return config


def beside(file: str, method: str, preset: str) -> ConfigDict:
    """The config of another method, whose file lies beside `file`."""
    return runpy.run_path(str(Path(file).with_name(f"{method}.py")))["get_config"](preset)
