"""Runs one race: checks that both sides agree, and then times them in turn."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import torch

from benchmarks import profiling

Call = Callable[[], Sequence[Any]]
DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"


class Race(NamedTuple):
    """Two calls that return the same arrays.

    Attributes:
        tolerance: For any value, as a share of its array's largest.
        strays: The share of values that may pass it, as pixels on an edge do.
        flops: Of the products that the work needs, if it is bound by those.
    """

    name: str
    peer: str
    theirs: Call
    ours: Call
    tolerance: float = 1e-5
    strays: float = 0.0
    flops: float = 0.0


def tensor(array: Any, grad: bool = False) -> torch.Tensor:
    """A float32 copy on the device."""
    return torch.tensor(np.asarray(array), dtype=torch.float32, device=DEVICE, requires_grad=grad)


def heading() -> str:
    """The versions, the device and the table's head."""
    return (
        f"JAX {jax.__version__}, PyTorch {torch.__version__}, {jax.devices()[0].device_kind}, "
        f"products at up to {_peak() / 1e9:.0f} GFLOP/s\n\n"
        f"| Work | Peer | Theirs, ms | Ours, ms | Ratio | Range | Notes |\n{'|---' * 7}|"
    )


def row(race: Race, rounds: int, profile: bool) -> str:
    """Median times, and the median and range of the rounds' ratios."""
    check(race)
    times = np.array([(seconds(race.theirs), seconds(race.ours)) for _ in range(rounds)])
    (theirs, ours), ratios = np.median(times, axis=0), times[:, 0] / times[:, 1]
    notes = [f"{race.flops / ours / _peak():.0%} of peak"] if race.flops else []
    notes += [profiling.shares(race.ours)] if profile else []
    cells = (race.name, race.peer, _milliseconds(theirs), _milliseconds(ours))
    spread = (f"{np.median(ratios):.2f}", f"{ratios.min():.1f} to {ratios.max():.1f}")
    return f"| {' | '.join((*cells, *spread, '; '.join(notes)))} |"


def check(race: Race) -> None:
    """Raise unless both sides give the same. It also warms them up."""
    for place, pair in enumerate(zip(race.theirs(), race.ours(), strict=True)):
        expected, actual = (
            np.asarray(x.detach().cpu() if torch.is_tensor(x) else x, float) for x in pair
        )
        if expected.shape != actual.shape or not expected.any():
            raise AssertionError(f"{race.name}: output {place} is blank or has another shape.")
        errors = np.abs(actual - expected) / np.abs(expected).max()
        if (share := np.mean(~(errors <= race.tolerance))) > race.strays:
            raise AssertionError(
                f"{race.name}: {share:.2%} of output {place} differs, by up to {errors.max():.1e}."
            )


def seconds(call: Callable[[], Any]) -> float:
    """The median of as many calls as fit in 0.3 s, once the other side's threads have slept."""
    time.sleep(0.1)
    each: list[float] = []
    while sum(each) < 0.3:
        start = time.perf_counter()
        jax.block_until_ready(call())
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        each.append(time.perf_counter() - start)
    return statistics.median(each)


def _milliseconds(value: float) -> str:
    return f"{float(f'{1000 * value:.3g}'):g}"


@functools.cache
def _peak() -> float:
    """The best rate of either library on a large product."""
    side = 8192 if DEVICE == "cuda" else 2048
    square = np.random.default_rng(0).random((side, side), np.float32)
    both = (jax.device_put(square), tensor(square)) * 3
    return 2 * side**3 / min(seconds(lambda x=x: x @ x) for x in both)
