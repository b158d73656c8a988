"""The holes of the shape completion task (Section 4.2)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dcgnet_jax.settings import RefinerSettings
from smpl_jax.graphs import Sparse

_PAPERS_NODES = 1723


def draw_holes(
    keys: PRNGKeyArray, neighbours: Sparse, settings: RefinerSettings
) -> Bool[Array, "b nodes"]:
    """Eq. 5's zero rows: the same number for each example, drawn afresh."""
    nodes = neighbours.shape[0]

    def draw(key: PRNGKeyArray) -> Array:
        scores = jax.random.uniform(jax.random.fold_in(key, 1), (nodes, 1))
        for _ in range(settings.patches):
            scores = neighbours @ scores
        chosen = jax.lax.top_k(scores[:, 0], round(settings.masked * nodes / _PAPERS_NODES))[1]
        return jnp.zeros(nodes, bool).at[chosen].set(True)

    return jax.vmap(draw)(keys)


def fill(
    nodes: Float[Array, "b nodes 3"], holes: Bool[Array, "b nodes"], neighbours: Sparse
) -> Float[Array, "b nodes 3"]:
    """Eq. 5, then each hole at the mean of its neighbours that are left; at zero if none is."""
    hidden = holes[..., None]
    sums = neighbours @ jnp.where(
        hidden, 0, jnp.pad(nodes, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    )
    return jnp.where(hidden, sums[..., :3] / jnp.maximum(sums[..., 3:], 1e-6), nodes)
