"""The whole of Figure 3: an extractor, and DC-GNet on its mesh."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, UInt8

from dcgnet_jax import completion, hints
from dcgnet_jax.cmr import Cmr
from dcgnet_jax.encoder import Encoding, encode
from dcgnet_jax.graph_layers import graphs_of
from dcgnet_jax.hmr import Hmr
from dcgnet_jax.meshes import Extraction, Shot, rooted
from dcgnet_jax.refiner import Refiner
from dcgnet_jax.settings import CmrSettings, HmrSettings, RefinerSettings
from hmr_core import landmarks
from hmr_core.layers import Layers
from hmr_core.method import Geometry
from hmr_core.prediction import Landmarks
from smpl_jax import regress


class Completed(NamedTuple):
    """Shape completion's holes, and the nodes before and after each way to fill them."""

    holes: Bool[Array, "b nodes"]
    whole: Float[Array, "b nodes 3"]
    by_network: Float[Array, "b nodes 3"]
    by_neighbours: Float[Array, "b nodes 3"]


class Outputs(NamedTuple):
    """The last two are DC-GNet's, and `completed` is there only in training."""

    encoding: Encoding
    extraction: Extraction
    refined: Shot | None = None
    completed: Completed | None = None


class Network(nn.Module):
    """A stage of training can name `encoder`, `extractor`, and any `describer` and `refiner`."""

    layers: Layers
    extractor_settings: HmrSettings | CmrSettings
    settings: RefinerSettings | None

    @nn.compact
    def __call__(
        self,
        inputs: UInt8[Array, "b h w 3"] | Landmarks,
        geometry: Geometry,
        keys: PRNGKeyArray | None = None,
    ) -> Outputs:
        encoding = encode(self.layers, self.extractor_settings, inputs)
        extraction = self._extractor()(encoding.features, geometry, keys)
        if seen := jax.lax.stop_gradient(encoding.landmarks):
            mesh = extraction.shot.mesh
            extraction = extraction._replace(shot=Shot(mesh, landmarks.camera(mesh, seen)))
        if not self.settings:
            return Outputs(encoding, extraction)

        graphs, level, (mesh, camera) = graphs_of(geometry), self.settings.level, extraction.shot
        refiner = Refiner(self.layers, self.settings, name="refiner")
        nodes = graphs.down(mesh.vertices, level)
        told = hints.misses(seen, extraction.shot, geometry, level) if seen else nodes[..., :0]
        no_holes = jnp.zeros(nodes.shape[:2], bool)
        moved, change = refiner(nodes, no_holes, encoding.features, told, geometry)
        # Only the moves are upsampled, which keeps the detail of the mesh and its joints.
        moves = regress(geometry.body, graphs.up(moved - nodes, level))
        camera = jnp.hstack([camera[:, :1] * jnp.exp(change[:, :1]), camera[:, 1:] + change[:, 1:]])
        refined = rooted(jax.tree.map(jnp.add, mesh, moves), camera)
        if keys is None:
            return Outputs(encoding, extraction, refined)

        # A stage's losses use one of the two passes, and the compiler drops the other.
        neighbours, whole = graphs.levels[level].adjacency, jax.lax.stop_gradient(nodes)
        holes = completion.draw_holes(keys, neighbours, self.settings)
        guess, _ = refiner(whole, holes, encoding.features, jnp.zeros_like(told), geometry)
        completed = Completed(holes, whole, guess, completion.fill(whole, holes, neighbours))
        return Outputs(encoding, extraction, refined, completed)

    @nn.nowrap
    def _extractor(self) -> nn.Module:
        if isinstance(settings := self.extractor_settings, HmrSettings):
            return Hmr(self.layers, settings, name="extractor")
        return Cmr(self.layers, settings, name="extractor")
