"""The papers' own networks: compiling DaNet's training step, and each one's latency at batch 1.

python -m benchmarks.full_size [compile] [latency]
"""

import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hmr_core.example import stack, unlabelled
from hmr_jax import config, devices, stages, train_step
from hmr_jax.model import Constants, Model

_CONFIGS = Path(__file__).parent.parent / "configs"


def main() -> None:
    """Each compilation is in a new process, and the first has an empty cache."""
    wanted = sys.argv[1:] or ["compile", "latency"]
    if "compile" in wanted:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(HMR_JAX_CACHE=folder, JAX_COMPILATION_CACHE_DIR=folder)
            for label in ("cold", "from the cache"):
                _in_new_process(_compile, label)
    for method in ("danet", "dcgnet") if "latency" in wanted else ():
        _latency(method)


def _in_new_process(function: Callable[..., None], *arguments: Any) -> None:
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(process.exitcode)


def _paper(method: str) -> tuple[dict[str, Any], Model]:
    settings = config.load(f"{_CONFIGS / method}.py:h36m").to_dict()
    return settings, Model(settings)


def _compile(label: str) -> None:
    settings, model = _paper("danet")
    stage = stages.plan(settings)[-1]
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), model.shapes())
    state = devices.replicate(train_step.begin_stage(stage, zeros, 0))
    batch = devices.shard(stack([unlabelled(*model.sizes)] * stage.batch_size))
    start = time.perf_counter()
    lowered = train_step.make_step(model, stage).lower(state, batch, model.constants)
    traced = time.perf_counter()
    memory = lowered.compile().memory_analysis().temp_size_in_bytes
    end, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"DaNet's step, {label}: {end - start:.1f} s, of which {traced - start:.1f} tracing; "
        f"{peak / 1e6:.1f} GB at the peak; a step needs {memory / 1e9:.1f} GB more"
    )


def _latency(method: str) -> None:
    model, rng = _paper(method)[1], np.random.default_rng(0)
    variables = jax.tree.map(lambda x: rng.random(x.shape, np.float32) / 1e3, model.shapes())
    image = rng.integers(0, 256, (1, *model.sizes[:1] * 2, 3), np.uint8)
    inputs = jax.device_put((variables, image, Constants(model.geometry, model.frozen)))
    predict, seconds = jax.jit(lambda *x: model.apply(*x).vertices), []
    for _ in range(21):
        start = time.perf_counter()
        predict(*inputs).block_until_ready()
        seconds.append(1000 * (time.perf_counter() - start))
    spread = f"{min(seconds):.1f} to {max(seconds[1:]):.1f}"
    print(f"{method} at batch 1: {statistics.median(seconds):.1f} ms ({spread})")


if __name__ == "__main__":
    main()
