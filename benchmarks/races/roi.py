"""DaNet's 24 windows and partial heads at the paper's sizes, with gradients for both inputs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional

from benchmarks.racing import Race, tensor
from danet_jax import Settings, roi
from danet_jax.uvi_estimator import partial_heads

_BATCH, _SIZE, _CHANNELS, _OUTPUTS = 4, 56, 48, 21


class _Heads(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array, windows: roi.Windows) -> jax.Array:
        return partial_heads(self, features, windows, Settings())


def races(body_file: Path) -> Iterator[Race]:
    """PyTorch samples all windows in one call, and has one grouped convolution."""
    rng = np.random.default_rng(0)
    windows = roi.Windows(*jax.device_put(list(rng.uniform(-0.5, 0.5, (2, _BATCH, 24, 2)))))
    shapes = [(_BATCH, _SIZE, _SIZE, _CHANNELS), (_BATCH, 24, _SIZE, _SIZE, _OUTPUTS)]
    features, cotangent = jax.device_put([rng.normal(size=shape) for shape in shapes])
    variables = _Heads().init(jax.random.key(0), features, windows)

    def kernels(variables: Any) -> jax.Array:
        own = [variables["params"][f"partial{joint}_kernel"] for joint in range(24)]
        return jnp.concatenate(own, axis=-1)

    @jax.jit
    def ours(variables: Any, features: jax.Array, windows: Any, cotangent: jax.Array) -> Any:
        maps, pull = jax.vjp(lambda *x: _Heads().apply(*x, windows), variables, features)
        by_variables, by_features = pull(cotangent)
        return maps, by_features, by_variables

    def as_theirs(maps: jax.Array, by_features: jax.Array, by_variables: Any) -> Any:
        return maps, by_features, by_variables["params"]["partial7_kernel"]

    last = torch.channels_last
    source, bias = tensor(features, True), tensor(np.zeros(24 * _OUTPUTS), True)
    weight = tensor(kernels(variables)).permute(3, 2, 0, 1).contiguous(memory_format=last)
    grid = tensor(roi.window_points(windows, _SIZE)).flatten(1, 2)
    seed = tensor(cotangent).permute(0, 1, 4, 2, 3).flatten(1, 2).contiguous(memory_format=last)
    weight.requires_grad_()

    def theirs() -> Any:
        pooled = functional.grid_sample(source.permute(0, 3, 1, 2), grid, align_corners=False)
        pooled = pooled.unflatten(2, (24, _SIZE)).permute(0, 3, 4, 2, 1).flatten(3)
        maps = functional.conv2d(pooled.permute(0, 3, 1, 2), weight, bias, padding=1, groups=24)
        by_features, by_weight, _ = torch.autograd.grad(maps, (source, weight, bias), seed)
        maps = maps.unflatten(1, (24, _OUTPUTS)).permute(0, 1, 3, 4, 2)
        return maps, by_features, by_weight.unflatten(0, (24, _OUTPUTS))[7].permute(2, 3, 1, 0)

    yield Race(
        f"RoI pooling and heads, forward and backward, batch {_BATCH}",
        "grid_sample, grouped convolution",
        theirs,
        lambda: as_theirs(*ours(variables, features, windows, cotangent)),
        tolerance=2e-3,
        flops=6 * cotangent.size * 9 * _CHANNELS,
    )
