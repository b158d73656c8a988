"""Tells each node how far the landmarks near it are from the extractor's. Not in the paper."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dcgnet_jax.graph_layers import graphs_of
from dcgnet_jax.meshes import Shot
from hmr_core.landmarks import PARENTS
from hmr_core.method import Geometry
from hmr_core.prediction import Landmarks, landmarks_of
from smpl_jax import regress

_ENDS_OF_BONE = (np.eye(len(PARENTS)) + np.eye(len(PARENTS))[PARENTS].T)[:24].astype(np.float32)
"""For each joint: its own landmark, and those that hang from it."""


def misses(
    seen: Landmarks, shot: Shot, geometry: Geometry, level: int
) -> Float[Array, "b nodes 4"]:
    """In metres and weighted by their confidence, which is the last channel."""
    assert seen.depths is not None
    flat = seen.positions / jnp.maximum(shot.camera[:, None, :1], 0.1) - shot.camera[:, None, 1:]
    away = jnp.concatenate([flat, seen.depths[..., None]], axis=-1) - landmarks_of(shot.mesh)
    away = jnp.pad(away, ((0, 0), (0, 0), (0, 1)), constant_values=0.1)
    return _shares(geometry, level) @ (seen.confidences[..., None] * away)


def _shares(geometry: Geometry, level: int) -> Float[Array, "nodes landmarks"]:
    """Linear interpolation between the ends of the bones that each node is skinned to."""
    body, graphs = geometry.body, graphs_of(geometry)
    nodes, weights = (graphs.down(x, level) for x in (body.template, body.skin.weights.T))
    distances = jnp.linalg.norm(
        nodes[:, None] - landmarks_of(regress(body, body.template)), axis=-1
    )
    shares = weights @ _ENDS_OF_BONE / (distances + 0.01)
    return shares / shares.sum(axis=-1, keepdims=True)
