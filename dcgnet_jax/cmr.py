"""CMR (Kolotouros et al., 2019): a graph network for the mesh, a perceptron for parameters."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dcgnet_jax.graph_layers import Block, NormRelu, graphs_of, spread, template_nodes
from dcgnet_jax.meshes import Extraction, rooted
from dcgnet_jax.settings import CmrSettings
from hmr_core.layers import NEAR_ZERO, Layers
from hmr_core.method import Geometry
from hmr_core.prediction import MEAN_CAMERA, mean_rotations, rooted_mesh
from smpl_jax import NUM_BETAS, regress, rotations


class Cmr(nn.Module):
    """Moves the template's nodes to where the image's features say they are."""

    layers: Layers
    settings: CmrSettings

    @nn.compact
    def __call__(
        self, features: Float[Array, "b c"], geometry: Geometry, keys: PRNGKeyArray | None
    ) -> Extraction:
        settings, graphs = self.settings, graphs_of(geometry)
        template = template_nodes(geometry, settings.level)
        adjacency = graphs.levels[settings.level].adjacency
        x = spread(template, features, 2 * settings.width, self.layers.dtype, "input")
        for number in range(1, settings.blocks + 2):
            x = self.layers.block(Block)(settings.width, name=f"gc.{number}")(x, adjacency)

        y = x
        for number, width in enumerate((64, 32)):
            y = Block(min(width, settings.width), name=f"shape.{number}")(y, adjacency)
        nodes = nn.Dense(3, kernel_init=NEAR_ZERO, name="shape.4")(NormRelu(name="shape.2")(y))

        y = nn.Dense(1, name="camera_fc.2")(NormRelu(name="camera_fc.0")(x))[..., 0]
        head = nn.Dense(3, kernel_init=NEAR_ZERO, bias_init=_camera, name="camera_fc.4")
        camera = head(nn.relu(y) if settings.as_released else y)

        network = ParameterNetwork(self.layers, settings.parameter_width, name="parameters")
        matrices, betas = network(jax.lax.stop_gradient(nodes), template)
        shot = rooted(regress(geometry.body, graphs.up(nodes, settings.level)), camera)
        return Extraction(shot, matrices, betas, rooted_mesh(geometry.body, matrices, betas))


class ParameterNetwork(nn.Module):
    """Rotations and betas from the nodes' positions."""

    layers: Layers
    width: int

    @nn.compact
    def __call__(
        self, nodes: Float[Array, "b nodes 3"], template: Float[Array, "nodes 3"]
    ) -> tuple[Float[Array, "b 24 3 3"], Float[Array, "b 10"]]:
        def layer(x: Array, block: int, place: int) -> Array:
            x = nn.Dense(self.width, name=f"layers.{block}.fc_block.{place}")(x)
            return self.layers.norm(x, f"layers.{block}.fc_block.{place + 1}")

        x = jnp.concatenate(jnp.broadcast_arrays(nodes, template), axis=-1)
        x = nn.relu(layer(x.reshape(len(x), -1), 0, 0))
        for block in (1, 2):
            x = nn.relu(x + layer(nn.relu(layer(x, block, 0)), block, 3))
        x = nn.Dense(216 + NUM_BETAS, kernel_init=NEAR_ZERO, bias_init=_mean, name="layers.3")(x)
        free = x[:, :216].reshape(-1, 24, 3, 3)
        # CMR negates a reflection whole, where the nearest rotation would flip one axis.
        volume = jnp.sum(jnp.cross(free[..., 0], free[..., 1]) * free[..., 2], axis=-1)
        flipped = jnp.where(volume[..., None, None] < 0, -free, free)
        return rotations.nearest_rotation(flipped), x[:, 216:]


def _camera(*_: object) -> Array:
    return jnp.asarray(MEAN_CAMERA)


def _mean(*_: object) -> Array:
    return jnp.pad(mean_rotations().ravel(), (0, NUM_BETAS))
