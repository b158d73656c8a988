"""DaNet as a `hmr_core.method.Method`."""

import dataclasses
from pathlib import Path

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from danet_jax import losses, rehearsal
from danet_jax.network import Network, Outputs
from danet_jax.settings import Settings
from danet_jax.uvi_estimator import Estimates
from hmr_core import landmarks, trunks
from hmr_core.example import Example
from hmr_core.layers import Layers
from hmr_core.losses import point_losses, true_mesh
from hmr_core.prediction import Prediction, rooted_mesh
from hmr_core.trunks.pretrained import Pretrained
from smpl_jax import Body, Posed, rotations


@dataclasses.dataclass(frozen=True)
class DaNet:
    """The network, its losses and its predictions; `Method` documents each member."""

    settings: Settings

    @property
    def image_size(self) -> int:
        return self.settings.image_size

    def map_size(self, image_size: int) -> int:
        return trunks.map_size(self.settings.trunk, image_size)

    def graphs(self, body: Body, body_file: Path) -> None:
        return None

    def network(self, layers: Layers) -> Network:
        return Network(layers, self.settings)

    def pretrained(self) -> list[Pretrained]:
        streams, stem = self.settings.stream_weights, ("conv1", "bn1")  # ImageNet's takes RGB.
        frozen = self.settings.trunk in trunks.TRANSFORMERS
        wanted = [
            Pretrained(("uvi", "features", "trunk"), self.settings.trunk_weights, frozen=frozen),
            Pretrained(("regressor", "global", "resnet"), streams, fresh=stem),
            Pretrained(("regressor", "local", "shared", "resnet"), streams, fresh=stem),
        ]
        return [weights for weights in wanted if weights.source]

    def rehearse(self, batch: Example, body: Body, keys: PRNGKeyArray) -> Estimates:
        return rehearsal.estimates(batch, true_mesh(batch, body), keys, self.settings)

    def losses(self, outputs: Outputs, batch: Example, body: Body) -> losses.Losses:
        estimates, parameters, guess = outputs
        matrices = parameters.matrices[-1]
        if self.settings.project_rotations:
            matrices = rotations.nearest_rotation(matrices)
        mesh, truth = rooted_mesh(body, matrices, parameters.betas), true_mesh(batch, body)
        return {
            **losses.uvi_losses(estimates, batch),
            **losses.roi_losses(estimates, truth, batch),
            **losses.parameter_losses(parameters, truth, batch),
            **point_losses(mesh, _camera(outputs, mesh), truth, batch),
            **(losses.guess_losses(guess, truth, batch, body) if guess else {}),
        }

    def predict(self, outputs: Outputs, body: Body) -> Prediction:
        maps, parameters = outputs.estimates.whole, outputs.parameters
        matrices = rotations.nearest_rotation(parameters.matrices[-1])
        mesh = rooted_mesh(body, matrices, parameters.betas)
        part = maps.logits.argmax(axis=-1, keepdims=True)
        uv = [
            jnp.take_along_axis(x, part, axis=-1).clip(0, 1) * (part > 0) for x in (maps.u, maps.v)
        ]
        return Prediction(
            vertices=mesh.vertices,
            keypoints=mesh.keypoints,
            camera=_camera(outputs, mesh),
            pose=rotations.matrix_to_axis_angle(matrices),
            betas=parameters.betas,
            uvi=jnp.concatenate([*uv, part], axis=-1),
            landmarks=outputs.estimates.landmarks or landmarks.locate(outputs.estimates.heatmaps),
        )


def _camera(outputs: Outputs, mesh: Posed) -> Float[Array, "b 3"]:
    seen = outputs.estimates.landmarks
    return landmarks.camera(mesh, seen) if seen else outputs.parameters.camera
