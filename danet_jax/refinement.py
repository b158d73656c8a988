"""Position-aided refinement of the rotation features (Section 4.3)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from danet_jax import joint_tables as tables
from danet_jax.streams import per_joint
from hmr_core.layers import Layers
from smpl_jax.joints import tree_levels

# The chains of Figure 5, as joint numbers. The head and arms carry on from the spine's state.
SPINE_AND_LEGS = ((0, 3, 6, 9), (0, 1, 4, 7, 10), (0, 2, 5, 8, 11))
HEAD_AND_ARMS = ((12, 15), (9, 13, 16, 18, 20, 22), (9, 14, 17, 19, 21, 23))
# Each chain's weights; the head shares the spine's.
_FIRST_WEIGHTS, _SECOND_WEIGHTS = np.array([0, 1, 2]), np.array([0, 3, 4])


class Refined(NamedTuple):
    """The paper's v, v-hat and x-hat."""

    positions: Float[Array, "b 24 width"]
    refined_positions: Float[Array, "b 24 2*width"]
    rotations: Float[Array, "b 24 width"]


class Refinement(nn.Module):
    """Rotation features to position features, along the chains, and back."""

    layers: Layers

    @nn.compact
    def __call__(self, rotations: Float[Array, "b 24 width"]) -> Refined:
        width = rotations.shape[-1]

        # Step 1, Eq. 6. All joints at one depth of the tree go at once.
        found = {0: rotations[:, 0]}
        for depth, level in enumerate(tree_levels()[1:], 1):
            parents = tables.PARENT[level]
            pairs = [jnp.concatenate([rotations[:, p], found[p]], axis=-1) for p in parents]
            f = per_joint(BilinearUnit)(self.layers, 4 * width, width, name=f"f{depth}")
            mapped = nn.relu(f(jnp.stack(pairs, axis=1)))
            found.update(zip(level, jnp.unstack(mapped, axis=1), strict=True))
        positions = jnp.stack([found[joint] for joint in range(tables.NUM_JOINTS)], axis=1)

        # Step 2.
        refined = ChainLstms(name="lstms")(positions) + jnp.tile(positions, 2)

        # Step 3, Eq. 7. It has no last ReLU, so that a correction can be negative.
        triples = [refined[:, tables.PARENT], refined, refined[:, tables.CHILD]]
        g = BilinearUnit(self.layers, 8 * width, width, name="g")
        return Refined(positions, refined, rotations + g(jnp.concatenate(triples, axis=-1)))


class BilinearUnit(nn.Module):
    """The paper's name for a two-layer perceptron (Martinez et al., 2017)."""

    layers: Layers
    hidden: int
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = nn.relu(self.layers.dense_norm(x, self.hidden, "hidden"))
        return self.layers.dense_norm(x, self.width, "output")


class ChainLstms(nn.Module):
    """Five bidirectional LSTMs over six chains. A joint in several keeps its first's output."""

    @nn.compact
    def __call__(self, features: Float[Array, "b 24 width"]) -> Float[Array, "b 24 2*width"]:
        count, _, width = features.shape
        init = nn.initializers.variance_scaling(1.0, "fan_in", "uniform", batch_axis=(0, 1))
        kernel = self.param("kernel", init, (5, 2, 2 * width, 4 * width)).astype(features.dtype)
        bias = self.param("bias", nn.initializers.zeros, (5, 2, 1, 4 * width))

        state = jnp.zeros((2, 3, 2, count, width))
        outputs: dict[int, Array] = {}
        for chains, chosen in ((SPINE_AND_LEGS, _FIRST_WEIGHTS), (HEAD_AND_ARMS, _SECOND_WEIGHTS)):
            state, hidden = _run_chains(kernel[chosen], bias[chosen], features, chains, state)
            state = state[:, :1].repeat(3, axis=1)
            for index, chain in enumerate(chains):
                for step, joint in enumerate(chain):
                    both = [hidden[step, index, 0], hidden[len(chain) - 1 - step, index, 1]]
                    outputs.setdefault(joint, jnp.concatenate(both, axis=-1))
        ordered = [outputs[joint] for joint in range(tables.NUM_JOINTS)]
        return jnp.stack(ordered, axis=1).astype(features.dtype)


def _run_chains(
    kernel: Float[Array, "chains 2 2*width 4*width"],
    bias: Float[Array, "chains 2 1 4*width"],
    features: Float[Array, "b 24 width"],
    chains: tuple[tuple[int, ...], ...],
    state: Float[Array, "2 chains 2 b width"],
) -> tuple[Array, Float[Array, "steps chains 2 b width"]]:
    """Every chain in both directions as one scan. A chain that has ended holds its state."""
    order = np.full((max(map(len, chains)), len(chains), 2), -1)
    for index, chain in enumerate(chains):
        order[: len(chain), index] = np.transpose([chain, chain[::-1]])
    from_input, from_hidden = jnp.split(kernel, 2, axis=2)
    driven = jnp.einsum("bscdi,cdio->scdbo", features[:, order], from_input) + bias

    def step(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        (hidden, cell), (drive, running) = state, inputs
        gates = drive + hidden.astype(kernel.dtype) @ from_hidden
        admit, keep, candidate, emit = jnp.split(gates, 4, axis=-1)
        cell = nn.sigmoid(keep) * cell + nn.sigmoid(admit) * jnp.tanh(candidate)
        hidden = nn.sigmoid(emit) * jnp.tanh(cell)
        return jnp.where(running[..., None, None], jnp.stack([hidden, cell]), state), hidden

    return jax.lax.scan(step, state, (driven, jnp.asarray(order >= 0)))
