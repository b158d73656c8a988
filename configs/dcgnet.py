"""DC-GNet. docs/dcgnet.md has the presets, and docs/training.md the fields.

python train.py --config=configs/dcgnet.py         the starter: minutes on a CPU, no download
python train.py --config=configs/dcgnet.py:photos  the shipped weights; see docs/model-card.md
python train.py --config=configs/dcgnet.py:h36m    the paper's recipe, for an accelerator

Each refines HMR. `cmr` and `h36m_cmr` refine CMR, and ablations are added as in `h36m_cmr+mask50`.
"""

import dataclasses
import functools
from typing import Any

from ml_collections import ConfigDict

import dcgnet_jax
from hmr_jax import presets

_REFINED = ("refined_vertices", "refined_keypoints_3d", "refined_keypoints_2d")  # Eq. 7
_COMPLETING: dict[str, Any] = {"trains": ("refiner",), "watches": ("holes", "holes_by_neighbours")}
_SMALL = {"level": 1, "width": 32, "blocks": 1, "fused": 16}
_EPOCH = 20_000  # Steps: Human3.6M's 312,188 frames and UP-3D's photos, 16 at a time.


def get_config(preset: str = "") -> ConfigDict:
    """The starter, or a named preset."""
    recipes: dict[str, Any] = {"photos": _photos}
    recipes |= {"": lambda: _starter("hmr"), "cmr": lambda: _starter("cmr")}
    recipes |= {"h36m": lambda: _h36m("hmr"), "h36m_cmr": lambda: _h36m("cmr")}
    changes: dict[str, presets.Change] = {
        "u": lambda config: config.model.refiner.update(learned_adjacency=False),
        "a": lambda config: config.model.refiner.update(u_shaped=False),
        **{f"mask{count}": functools.partial(_mask, count) for count in (0, 50, 100, 200, 400)},
    }
    return presets.compose(preset, recipes, changes)


def _on(extractor: str, preset: str, description: str, **refiner: Any) -> ConfigDict:
    config = presets.beside(__file__, extractor, preset)
    config.update(method="dcgnet", description=description, batch_size=16)
    config.model.extractor = extractor
    config.model.refiner = ConfigDict(dataclasses.asdict(dcgnet_jax.RefinerSettings(**refiner)))
    config.borrow = "encoder,describer,extractor" if config.model.describer else "encoder,extractor"
    return config


def _h36m(extractor: str) -> ConfigDict:
    """Section 5.2 of the paper, after the extractor's own training."""
    name = extractor.upper()
    config = _on(extractor, "h36m", f"DC-GNet as in the paper: on {name}, at 224 px on Human3.6M.")
    first = config.stages.main.to_dict() | {"data": config.data.get_ref("mix")}
    first["batch_size"] = config.get_ref("batch_size") * (4 if extractor == "hmr" else 1)
    mesh, more = dict.fromkeys(_REFINED, 1.0), "h36m=6,up3d=2,mpi_inf_3dhp=2,coco=5,lsp=1"
    stages = {
        "extractor": first | {"trains": ("encoder", "extractor")},
        "completion": presets.stage(config, _EPOCH, 3e-4, {"completion": 1.0}, **_COMPLETING),
        "main": presets.stage(config, 30 * _EPOCH, 3e-4, mesh, data="h36m=14,up3d=2"),
        "wild": presets.stage(config, 10 * _EPOCH, 3e-4, mesh, data=more),
    }
    presets.set_stages(config, stages)
    return config


def _starter(extractor: str) -> ConfigDict:
    description = (
        "DC-GNet starter: a small network on generated people, not the paper's recipe "
        "(for that, use --config=configs/dcgnet.py:h36m)."
    )
    config = _on(extractor, "", description, **_SMALL)
    mesh, stage = dict.fromkeys(_REFINED, 10.0), functools.partial(presets.short_stage, config)
    stages = {
        "lift": config.stages.lift,
        "extractor": config.stages.main,
        "completion": stage(250, 5e-3, {"completion": 100.0}, inputs="poses", **_COMPLETING),
        "main": stage(500, 4e-3, mesh, trains=("refiner",), ramp=30),
    }
    presets.set_stages(config, stages)
    return config


def _photos() -> ConfigDict:
    description = "DC-GNet on HMR and the shipped DaNet's adapters: the shipped weights' recipe."
    config = _on("hmr", "", description, **_SMALL | {"width": 48})
    danet = presets.beside(__file__, "danet", "photos")
    config.update(protocol=danet.protocol, refine=True, checkpoint_every=400)
    config.update(start_from="danet", borrow="encoder=uvi,describer=lifter")
    config.model.update({k: danet.model[k] for k in ("image_size", "trunk", "trunk_weights")})
    config.model.update(
        describer=danet.model.lifter, width=384, outside_bias=danet.model.outside_bias
    )
    config.data.generated.update(danet.data.generated)
    config.augmentation.update(danet.augmentation, truncation=0.3)

    lift, mesh = config.stages.lift.losses.to_dict(), dict.fromkeys(_REFINED, 10.0)
    stage, poses = functools.partial(presets.short_stage, config), danet.stages.relift.data
    rehearsed = {"inputs": "poses", "data": poses}
    everyday = {k: danet.stages.everyday[k] for k in ("data", "augmentation")}
    stages = {
        "lift": stage(1500, 1e-3, lift, trains=("extractor",), batch_size=128, **rehearsed),
        "completion": stage(250, 5e-3, {"completion": 100.0}, **rehearsed, **_COMPLETING),
        "rehearsal": stage(1000, 4e-3, mesh, trains=("refiner",), **rehearsed),
        "main": stage(300, 1e-3, mesh, trains=("refiner",), ramp=30, **everyday),
    }
    presets.set_stages(config, stages)
    return config


def _mask(count: int, config: ConfigDict) -> None:
    config.model.refiner.masked = count
    if not count:
        config.stages.completion.steps = 0
