"""Averaging 256 channels over each node's neighbours, for a batch of 16 meshes of 1723 nodes."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

import smpl_jax
from benchmarks.racing import Race, tensor
from smpl_jax import graphs


def races(body_file: Path) -> Iterator[Race]:
    """PyTorch gets its best layout, with the nodes first, so that it needs no transpose."""
    adjacency = graphs.hierarchy(smpl_jax.load(body_file), 1).levels[0].adjacency
    given = np.random.default_rng(0).normal(size=(2, 16, adjacency.shape[0], 256)).astype("f")
    x, cotangent = jax.device_put(list(given))
    flat, flat_cotangent = (tensor(a.swapaxes(0, 1).reshape(-1, 16 * 256), True) for a in given)
    with warnings.catch_warnings(action="ignore"):  # It calls sparse tensors a beta.
        matrix = tensor(adjacency.dense()).to_sparse_csr()

    def as_ours(*results: torch.Tensor) -> list[torch.Tensor]:
        return [result.view(-1, 16, 256).transpose(0, 1) for result in results]

    def theirs_both() -> list[torch.Tensor]:
        return as_ours(y := matrix @ flat, *torch.autograd.grad(y, flat, flat_cotangent))

    @jax.jit
    def both(adjacency: graphs.Sparse, x: jax.Array, cotangent: jax.Array) -> Any:
        y, pull = jax.vjp(adjacency.__matmul__, x)
        return y, *pull(cotangent)

    forward, peer = jax.jit(lambda adjacency, x: [adjacency @ x]), "torch.sparse CSR"
    theirs = torch.no_grad()(lambda: as_ours(matrix @ flat))
    yield Race("Mesh aggregation, forward", peer, theirs, lambda: forward(adjacency, x))
    name = "Mesh aggregation, forward and backward"
    yield Race(name, peer, theirs_both, lambda: both(adjacency, x, cotangent))
