"""DC-GNet's U-shaped graph network (Section 4.1)."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dcgnet_jax import completion
from dcgnet_jax.graph_layers import (
    Block,
    GraphAttention,
    Nodes,
    NonLocal,
    NormRelu,
    graphs_of,
    spread,
    template_nodes,
)
from dcgnet_jax.settings import RefinerSettings
from hmr_core.layers import NEAR_ZERO, Layers
from hmr_core.method import Geometry
from smpl_jax.graphs import Hierarchy, Sparse

_UNIT = 0.1  # Metres: the size of a correction, and of the detail that tells of one.


def adjacency(neighbours: Sparse, learnt: Float[Array, "nodes nodes"]) -> Array:
    """Eq. 2's matrix, free in sign. Only its change is stored, since the rest is the body's."""
    # Adam moves every entry alike, so unscaled a row's sum would move by its length a step.
    return neighbours.dense() + learnt * len(learnt) ** -0.5


def learnt_adjacencies(params: Mapping[str, Any], graphs: Hierarchy) -> list[tuple[Array, Array]]:
    """The fixed and the learnt matrix of each level that has one, from a network's parameters."""
    own = params.get("refiner", {})
    return [
        (level.adjacency.dense(), adjacency(level.adjacency, own[name]))
        for number, level in enumerate(graphs.levels)
        if (name := f"adjacency{number}") in own
    ]


class Refiner(nn.Module):
    """Returns the nodes moved, and a correction to the camera."""

    layers: Layers
    settings: RefinerSettings

    @nn.compact
    def __call__(
        self,
        nodes: Float[Array, "b nodes 3"],
        holes: Bool[Array, "b nodes"],
        features: Float[Array, "b c"],
        hints: Float[Array, "b nodes hints"],
        geometry: Geometry,
    ) -> tuple[Float[Array, "b nodes 3"], Float[Array, "b 3"]]:
        settings, graphs = self.settings, graphs_of(geometry)
        neighbours = graphs.levels[settings.level].adjacency
        nodes = completion.fill(nodes, holes, neighbours)
        template = jnp.broadcast_to(template_nodes(geometry, settings.level), nodes.shape)
        bulge, hidden = 3 * (nodes - neighbours @ nodes) / _UNIT, holes[..., None]
        # What most directly says where a node should go also skips the network.
        leads = jnp.concatenate([3 * hidden * (neighbours @ bulge), hints / _UNIT], axis=-1)
        own = jnp.concatenate([nodes, bulge, template, hidden, leads], axis=-1)
        x = spread(own, 0.3 * features, settings.width, self.layers.dtype, "input")

        x = jnp.concatenate([NormRelu(name="norm")(self._body(x, graphs)), leads], axis=-1)
        moves = nn.Dense(3, kernel_init=NEAR_ZERO, name="moves")(x)
        # Linear in every channel's mean, so no dead unit can leave the camera constant.
        camera = nn.Dense(3, kernel_init=NEAR_ZERO, name="camera")(x.mean(axis=1))
        return nodes + _UNIT * moves, _UNIT * camera

    @nn.nowrap
    def _body(self, x: Nodes, graphs: Hierarchy) -> Nodes:
        """Eq. 3 on the way down, and Eq. 4 on the way up."""
        settings, dtype = self.settings, self.layers.dtype
        matrices = {level: self._adjacency(level, graphs) for level in settings.levels}
        steps = range(settings.depth + 1)
        levels = [settings.level + step * settings.u_shaped for step in steps]

        def blocks(x: Nodes, level: int, name: str) -> Nodes:
            for number in range(settings.blocks):
                x = self.layers.block(Block)(settings.width, name=f"{name}.{number}")(
                    x, matrices[level]
                )
            return x

        def linear(x: Nodes, name: str, width: int = settings.width) -> Nodes:
            return nn.Dense(width, dtype=dtype, name=name)(x)

        earlier: list[tuple[Nodes, int]] = []
        for step, level in enumerate(levels):
            if step and settings.u_shaped:
                x = linear(graphs.levels[level].down @ x, f"down{step}")
            x = blocks(x, level, f"encoder{step}")
            x = NonLocal(name="non_local")(x) if step == settings.depth else x
            earlier.append((x, level))

        for step, level in reversed(list(enumerate(levels[:-1]))):
            if settings.u_shaped:
                parts = [graphs.levels[level + 1].up @ linear(x, f"up{step}"), earlier[step][0]]
                for number, (source, its_level) in enumerate(earlier):
                    name = f"fusion{step}.{number}"
                    y = _resample(linear(source, name, settings.fused), its_level, level, graphs)
                    attention = GraphAttention(name=f"{name}.attention")
                    parts.append(attention(y, graphs.levels[level].adjacency))
                x = linear(jnp.concatenate(parts, axis=-1), f"join{step}")
            x = blocks(x, level, f"decoder{step}")
            earlier.append((x, level))
        return x

    @nn.nowrap
    def _adjacency(self, level: int, graphs: Hierarchy) -> Sparse | Array:
        neighbours = graphs.levels[level].adjacency
        if not self.settings.learned_adjacency:
            return neighbours
        learnt = self.param(f"adjacency{level}", nn.initializers.zeros, neighbours.shape)
        return adjacency(neighbours, learnt).astype(self.layers.dtype)


def _resample(x: Nodes, source: int, target: int, graphs: Hierarchy) -> Nodes:
    for level in range(source, target):
        x = graphs.levels[level + 1].down @ x
    for level in range(source, target, -1):
        x = graphs.levels[level].up @ x
    return x
