"""HMR, CMR and DC-GNet as `hmr_core.method.Method`s."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxtyping import PRNGKeyArray

from dcgnet_jax import losses
from dcgnet_jax.network import Network, Outputs
from dcgnet_jax.settings import CmrSettings, HmrSettings, RefinerSettings
from hmr_core import landmark_errors, landmarks, trunks
from hmr_core.example import Example
from hmr_core.layers import Layers
from hmr_core.losses import true_mesh
from hmr_core.prediction import Landmarks, Prediction
from hmr_core.trunks.pretrained import Pretrained
from smpl_jax import Body, InputError, companions, graphs, rotations
from smpl_jax.errors import choose


@dataclasses.dataclass(frozen=True)
class MeshRegression:
    """An extractor, with or without DC-GNet; `Method` documents each member."""

    extractor: HmrSettings | CmrSettings
    refiner: RefinerSettings | None = None

    @property
    def image_size(self) -> int:
        return self.extractor.image_size

    def map_size(self, image_size: int) -> int:
        trunks.map_size(self.extractor.trunk, image_size)  # It refuses a size that cannot work.
        return 1

    def graphs(self, body: Body, body_file: Path) -> graphs.Hierarchy | None:
        levels = [*(self.refiner.levels if self.refiner else ())]
        if isinstance(self.extractor, CmrSettings):
            levels.append(self.extractor.level)
            if self.extractor.as_released:
                return _released_graphs(body, body_file, max(levels) + 1)
        return graphs.hierarchy(body, max(levels) + 1) if levels else None

    def network(self, layers: Layers) -> Network:
        return Network(layers, self.extractor, self.refiner)

    def pretrained(self) -> list[Pretrained]:
        settings, frozen = self.extractor, self.extractor.trunk in trunks.TRANSFORMERS
        path = ("encoder", "features", "trunk") if settings.describer else ("encoder", "trunk")
        source = settings.trunk_weights
        return [Pretrained(path, source, frozen=frozen)] if source else []

    def rehearse(self, batch: Example, body: Body, keys: PRNGKeyArray) -> Landmarks:
        if not self.extractor.describer:
            raise InputError("Without model.describer, set each stage's inputs to images.")
        return landmark_errors.disturbed(batch, true_mesh(batch, body), keys)

    def losses(self, outputs: Outputs, batch: Example, body: Body) -> losses.Losses:
        (_, seen, heatmaps), extraction, refined, completed = outputs
        truth = true_mesh(batch, body)
        return {
            **({} if heatmaps is None else landmarks.losses(heatmaps, seen, truth, batch)),
            **losses.extractor_losses(extraction, truth, batch),
            **(losses.refined_losses(refined, truth, batch) if refined else {}),
            **(losses.completion_losses(completed) if completed else {}),
        }

    def predict(self, outputs: Outputs, body: Body) -> Prediction:
        ((mesh, camera), matrices, betas, _), seen = outputs.extraction, outputs.encoding.landmarks
        pose = rotations.matrix_to_axis_angle(matrices)
        first = Prediction(mesh.vertices, mesh.keypoints, camera, pose, betas, landmarks=seen)
        if not outputs.refined:
            return first
        mesh, camera = outputs.refined
        return Prediction(mesh.vertices, mesh.keypoints, camera, landmarks=seen, extractor=first)


def hmr(fields: Mapping[str, Any]) -> MeshRegression:
    """HMR, from `config.model`."""
    return MeshRegression(HmrSettings(**fields))


def cmr(fields: Mapping[str, Any]) -> MeshRegression:
    """CMR, from `config.model`."""
    return MeshRegression(CmrSettings(**fields))


def dcgnet(fields: Mapping[str, Any]) -> MeshRegression:
    """DC-GNet, from `config.model`: the name and the fields of an extractor, and `refiner`."""
    own = dict(fields)
    refiner = RefinerSettings(**own.pop("refiner"))
    extractor = choose("extractor", own.pop("extractor"), {"hmr": hmr, "cmr": cmr})
    return MeshRegression(extractor(own).extractor, refiner)


def _released_graphs(body: Body, body_file: Path, levels: int) -> graphs.Hierarchy:
    path = companions.need(body_file, "GraphCMR's mesh graphs")
    found = graphs.load_hierarchy(path).levels[:levels]
    if len(found) < levels or found[0].down.shape[1] != len(body.template):
        raise InputError(f"{path} does not have {levels} levels for {body.name}. Use SMPL.")
    return graphs.Hierarchy(found)
