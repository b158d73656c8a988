"""Finds the datasets that a config names, and streams them."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from hmr_core.example import Example
from hmr_jax import runtime
from hmr_jax.model import Config, Model, choose
from input_pipeline import datasets, lsp, stream
from input_pipeline.augmentation import Augmentation
from input_pipeline.generated.builder import Generated, Options
from smpl_jax import InputError

_LOG = logging.getLogger(__name__)

BUILDERS = {"lsp": lsp.Lsp, "lspet": lsp.Lspet}
GENERATED = "generated"


def prepare(name: str, source: Path, out: Path) -> None:
    """Convert a download into a dataset."""
    builder = choose("dataset", name, BUILDERS)(source)
    builder.write(out)
    splits = datasets.Dataset(out).sizes.items()
    _LOG.info("Wrote %s: %s", out, ", ".join(f"{size} {split}" for split, size in splits))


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


class Data:
    """The datasets of one run."""

    def __init__(self, config: Config, model: Model) -> None:
        self._config, self._model = config, model

    def dataset(self, name: str) -> datasets.Dataset:
        """`generated`, or a folder in `config.data.root`, or an absolute path."""
        if name == GENERATED:
            builder = Generated(self._model.body, Options(**self._config["data"][GENERATED]))
            return datasets.Dataset(builder.cached(runtime.cache_folder() / GENERATED))
        folder = Path(self._config["data"]["root"], name)
        if not folder.is_dir():
            fix = f"Make it with `hmr-jax data prepare {folder.name} SOURCE --out {folder}`"
            if folder.name not in BUILDERS:
                fix = f"`hmr-jax data prepare` makes {' and '.join(BUILDERS)}; name one of those"
            raise InputError(f"The dataset {folder} is missing. {fix}, or set --config.data.root.")
        return datasets.Dataset(folder)

    def split(self, name: str, split: str) -> datasets.Split:
        """One split of a dataset."""
        return self.dataset(name).split(split, self._model.body)

    def training(self, mix: str, steps: range, augmented: bool = True) -> Iterator[Example]:
        """This host's batches for those steps."""
        return stream.training_batches(
            [(self.split(name, "train"), weight) for name, weight in parse_mix(mix).items()],
            steps,
            batch_size=self._config["batch_size"],
            sizes=self._model.sizes,
            augmentation=Augmentation(**self._config["augmentation"] if augmented else {}),
            seed=self._config["seed"],
            host=jax.process_index(),
            hosts=jax.process_count(),
        )

    def preview(self, split: datasets.Split) -> np.ndarray:
        """The images of the split's first batch."""
        rows = range(min(len(split), self._config["batch_size"]))
        (batch,) = self.evaluation([split[row] for row in rows])
        return np.asarray(batch.image)

    def evaluation(self, split: datasets.Split) -> Iterator[Example]:
        """Every example of the split, once."""
        return stream.evaluation_batches(split, self._config["batch_size"], self._model.sizes)
