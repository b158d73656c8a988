"""Which examples a training step sees, as a function of the step alone.

Nothing is carried from one step to the next, so a run resumes exactly, at once, and on any
number of hosts.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from smpl_jax import InputError


def parse_mix(text: str) -> dict[str, float]:
    """The weights in `NAME=WEIGHT,...`. A name alone has weight 1."""
    entries = [entry.partition("=") for entry in text.split(",")]
    try:
        mix = {name.strip(): float(weight or 1) for name, _, weight in entries}
    except ValueError:
        mix = {}
    valid = len(mix) == len(entries) and all(n and 0 <= w < math.inf for n, w in mix.items())
    if not valid or not any(mix.values()):
        raise InputError(f"Cannot read the data mix {text!r}. Write it like generated=2,lsp=1.")
    return {name: weight for name, weight in mix.items() if weight}


class Sampler:
    """Mixes datasets by weight, and goes through each in a new random order every epoch."""

    def __init__(
        self, sizes: Sequence[int], weights: Sequence[float], batch_size: int, seed: int
    ) -> None:
        self._sizes, self._batch_size, self._seed = sizes, batch_size, seed
        exact = [Fraction(weight) for weight in weights]
        self._shares = [weight / sum(exact[index:]) for index, weight in enumerate(exact)]
        self._order = functools.lru_cache(2 * len(sizes))(self._shuffle)

    def batch(self, step: int) -> list[tuple[int, int]]:
        """The (dataset, row) of each example in the global batch."""
        chosen = []
        spans = zip(self._drawn(step), self._drawn(step + 1), strict=True)
        for dataset, (start, stop) in enumerate(spans):
            for draw in range(start, stop):
                epoch, place = divmod(draw, self._sizes[dataset])
                chosen.append((dataset, int(self._order(dataset, epoch)[place])))
        return chosen

    def seeds(self, step: int) -> list[tuple[int, ...]]:
        """The seed for augmenting each of those examples."""
        return [(self._seed, step, place) for place in range(self._batch_size)]

    def _drawn(self, step: int) -> list[int]:
        """How many examples each dataset has given before this step."""
        counts, remaining = [], step * self._batch_size
        for share in self._shares:  # Each takes its share of what the earlier ones left.
            counts.append(int(remaining * share))
            remaining -= counts[-1]
        return counts

    def _shuffle(self, dataset: int, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._seed, dataset, epoch]).permutation(self._sizes[dataset])
