"""Times SMPL against smplx, in turn and in float32, after checking that the two agree.

python benchmarks/smpl.py [--body SMPL_NEUTRAL.pkl]

Without --body, the open body gets dense random pose blend shapes, so that it costs what SMPL
does. Both sides return every vertex and joint, and differentiate by pose and betas.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from rich.console import Console
from rich.table import Table
from smplx.lbs import lbs

import smpl_jax
from smpl_jax import safe_arrays
from smpl_jax.loading import OPEN_BODY

Call = Callable[[], Any]
DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"


def main() -> None:
    """Print median times and the ratio, with its range over the rounds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--body", type=Path)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64, 512])
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = args.body or _write_stand_in(Path(folder) / "body.npz")
        body, model = smpl_jax.load(path), _smplx_arrays(path)

    title = f"JAX {jax.__version__}, PyTorch {torch.__version__}, {jax.devices()[0].device_kind}"
    table = Table("pass", "batch", "smplx, ms", "ours, ms", "ratio", "range", title=title)
    for batch in args.batches:
        for name, (theirs, ours) in _contenders(body, model, batch).items():
            for expected, actual in zip(theirs(), ours(), strict=True):
                tolerance = 1e-5 * max(1, expected.abs().max().item())
                np.testing.assert_allclose(actual, expected.cpu(), atol=tolerance)
            rounds = np.array([(_time(theirs), _time(ours)) for _ in range(args.rounds)])
            ratios = rounds[:, 0] / rounds[:, 1]
            times = (f"{1000 * seconds:.2f}" for seconds in np.median(rounds, axis=0))
            spread = f"{ratios.min():.1f} to {ratios.max():.1f}"
            table.add_row(name, str(batch), *times, f"{np.median(ratios):.1f}", spread)
    Console().print(table)


def _contenders(
    body: smpl_jax.Body, model: list[torch.Tensor], batch: int
) -> dict[str, tuple[Call, Call]]:
    rng = np.random.default_rng(batch)
    shapes = [(24, 3), (10,), body.template.shape, (24, 3)]
    arrays = [rng.normal(0, 0.4, (batch, *shape)).astype(np.float32) for shape in shapes]
    pose, betas, *cotangents = (torch.tensor(array, device=DEVICE) for array in arrays)
    inputs = [pose.requires_grad_(), betas.requires_grad_()]
    ours = jax.device_put(arrays)

    def smplx_forward() -> tuple[torch.Tensor, ...]:
        with torch.inference_mode():
            return lbs(betas, pose.flatten(1), *model)

    def smplx_both() -> tuple[torch.Tensor, ...]:
        outputs = lbs(betas, pose.flatten(1), *model)
        return *(out.detach() for out in outputs), *torch.autograd.grad(outputs, inputs, cotangents)

    @jax.jit
    def both(body: smpl_jax.Body, arrays: list[jax.Array]) -> tuple[jax.Array, ...]:
        outputs, pull = jax.vjp(lambda *inputs: smpl_jax.forward(body, *inputs)[:2], *arrays[:2])
        return *outputs, *pull(tuple(arrays[2:]))

    return {
        "forward": (smplx_forward, lambda: smpl_jax.forward(body, *ours[:2])[:2]),
        "forward and backward": (smplx_both, lambda: both(body, ours)),
    }


def _time(call: Call) -> float:
    """The median of as many calls as fit in 0.3 s, once the other side's threads have slept."""
    time.sleep(0.1)
    seconds: list[float] = []
    while sum(seconds) < 0.3 or len(seconds) < 3:
        start = time.perf_counter()
        jax.block_until_ready(call())
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _write_stand_in(path: Path) -> Path:
    arrays = dict(np.load(OPEN_BODY))
    arrays["posedirs"] = np.random.default_rng(0).normal(0, 1e-3, arrays["posedirs"].shape)
    np.savez(path, **arrays)
    return path


def _smplx_arrays(path: Path) -> list[torch.Tensor]:
    entries = safe_arrays.read(path)

    def tensor(key: str) -> torch.Tensor:
        return torch.tensor(safe_arrays.to_array(entries[key]), dtype=torch.float32, device=DEVICE)

    return [
        tensor("v_template"),
        tensor("shapedirs")[..., :10].contiguous(),
        tensor("posedirs").reshape(-1, 207).T.contiguous(),
        tensor("J_regressor"),
        torch.tensor(smpl_jax.joints.PARENTS),
        tensor("weights"),
    ]


if __name__ == "__main__":
    main()
