"""Averaging 256 channels over each node's neighbours, for a batch of 16 meshes of 1723 nodes."""

import functools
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
    """PyTorch gets our layout, as a network has it; and then the one that it needs no copy for."""
    adjacency = graphs.hierarchy(smpl_jax.load(body_file), 1).levels[0].adjacency
    given = np.random.default_rng(0).normal(size=(2, 16, adjacency.shape[0], 256)).astype("f")
    ours = (adjacency, *jax.device_put(list(given)))
    with warnings.catch_warnings(action="ignore"):  # It calls sparse tensors a beta.
        matrix = tensor(adjacency.dense()).to_sparse_csr()
    batch_first = [tensor(x) for x in given]
    nodes_first = [x.transpose(0, 1).contiguous().transpose(0, 1) for x in batch_first]

    def product(x: torch.Tensor, _: Any = None) -> list[torch.Tensor]:
        return [(matrix @ x.transpose(0, 1).flatten(1)).unflatten(1, (16, -1)).transpose(0, 1)]

    def with_gradient(x: torch.Tensor, cotangent: torch.Tensor) -> list[torch.Tensor]:
        (y,) = product(x := x.detach().requires_grad_())
        return [y, *torch.autograd.grad(y, x, cotangent)]

    for peer, inputs in (("torch.sparse CSR", batch_first), ("the same, nodes first", nodes_first)):
        for name, theirs, own in (
            ("forward", product, _forward),
            ("forward and backward", with_gradient, _both),
        ):
            calls = functools.partial(theirs, *inputs), functools.partial(own, *ours)
            yield Race(f"Mesh aggregation, {name}", peer, *calls)


@jax.jit
def _forward(adjacency: graphs.Sparse, x: jax.Array, _: jax.Array) -> Any:
    return [adjacency @ x]


@jax.jit
def _both(adjacency: graphs.Sparse, x: jax.Array, cotangent: jax.Array) -> Any:
    y, pull = jax.vjp(adjacency.__matmul__, x)
    return y, *pull(cotangent)
