"""ResNet-50 and HRNet-W48 at 224 px, on the same random weights. A step includes Adam."""

import copy
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.torch
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.racing import DEVICE, Race, tensor
from hmr_core.layers import Layers
from hmr_core.trunks import TRUNKS, pretrained
from tests import peers

_TOLERANCE = 1e-4 if DEVICE == "cpu" else 2e-2  # On a GPU both sides multiply in TF32.


def races(body_file: Path) -> Iterator[Race]:
    """Against timm with channels last; on a GPU, compiled too."""
    torch.backends.cudnn.benchmark = True
    ways: dict[str, Callable[..., Any]] = {"timm": lambda function: function}
    ways |= {"timm, torch.compile": torch.compile} if DEVICE == "cuda" else {}
    for name, title, options in (
        ("resnet50", "ResNet-50", {}),
        ("hrnet_w48", "HRNet-W48", {"outputs": 4}),
    ):
        reference, trunk = peers.random_trunk(name), functools.partial(TRUNKS[name], **options)
        variables = _variables(reference, trunk(Layers()))
        reference = reference.to(DEVICE, memory_format=torch.channels_last)
        for peer, prepare in ways.items():
            for batch in (1, 16):
                given = np.random.default_rng(batch).normal(size=(batch, 224, 224, 3))
                pixels, images = tensor(given).permute(0, 3, 1, 2), jax.device_put(given)
                maps = prepare(functools.partial(peers.trunk_maps, reference))
                theirs = functools.partial(torch.no_grad()(maps), pixels)
                with FlopCounterMode(display=False) as counter, torch.no_grad():
                    peers.trunk_maps(reference, pixels)
                ours = functools.partial(jax.jit(trunk(Layers()).apply), variables, images)
                flops = counter.get_total_flops()
                yield Race(
                    f"{title} inference, batch {batch}", peer, theirs, ours, _TOLERANCE, 0, flops
                )
            theirs = _their_step(copy.deepcopy(reference).train(), pixels, prepare)
            ours = _our_step(trunk(Layers(train=True)), variables, images)
            # Rounding flips a few ReLUs, which shows in the first layer's gradient.
            yield Race(f"{title} training step, batch 16", peer, theirs, ours, 0.05, 0, 3 * flops)


def _variables(reference: torch.nn.Module, trunk: Any) -> Any:
    shapes = jax.eval_shape(trunk.init, jax.random.key(0), np.zeros((1, 64, 64, 3), np.float32))
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        safetensors.torch.save_file(reference.state_dict(), file.name)
        return jax.device_put(pretrained.load(shapes, pretrained.Pretrained((), file.name)))


def _their_step(model: Any, pixels: torch.Tensor, prepare: Callable[..., Any]) -> Any:
    optimizer = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    objective = prepare(lambda x: sum(y.square().mean() for y in peers.trunk_maps(model, x)))

    def step() -> Any:
        optimizer.zero_grad()
        (loss := objective(pixels)).backward()
        optimizer.step()
        return loss, model.conv1.weight.grad.permute(2, 3, 1, 0)

    return step


def _our_step(trunk: Any, variables: Any, images: jax.Array) -> Any:
    optimizer = optax.adam(1e-5)
    state = [jax.tree.map(jnp.copy, variables), optimizer.init(variables["params"])]

    @functools.partial(jax.jit, donate_argnums=() if DEVICE == "cpu" else (0, 1))
    def advance(variables: Any, moments: Any, images: jax.Array) -> Any:
        def objective(params: Any) -> Any:
            maps, new = trunk.apply(variables | {"params": params}, images, mutable="batch_stats")
            return sum(jnp.square(y).mean() for y in maps), new

        (loss, new), gradients = jax.value_and_grad(objective, has_aux=True)(variables["params"])
        updates, moments = optimizer.update(gradients, moments)
        new["params"] = optax.apply_updates(variables["params"], updates)
        return new, moments, (loss, gradients["conv1"]["kernel"])

    def step() -> Any:
        *state[:], results = advance(*state, images)
        return results

    return step
