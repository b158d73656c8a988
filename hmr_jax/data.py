"""Finds the datasets that a config names, and streams them."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from hmr_core.example import Example
from hmr_jax import hosts, runtime
from hmr_jax.model import Config, Model, load_uv_mirror
from hmr_jax.stages import Stage
from input_pipeline import datasets, poses, stream
from input_pipeline.augmentation import Augmentation
from input_pipeline.generated import builder
from input_pipeline.generated.options import Options
from input_pipeline.sampling import parse_mix
from input_pipeline.sources import SOURCES
from smpl_jax import InputError

GENERATED = "generated"


class Data:
    """The datasets of one run. `split(name, split)` opens each once."""

    def __init__(self, config: Config, model: Model) -> None:
        self._config, self._model = config, model
        self.split = functools.cache(self._open_split)

    def dataset(self, name: str) -> datasets.Dataset:
        """`generated`, or a folder in `config.data.root`, or an absolute path."""
        if name == GENERATED:
            options, cache = Options(**self._config["data"][GENERATED]), runtime.cache_folder()
            return datasets.Dataset(builder.cached(self._model.body, options, cache / GENERATED))
        folder = Path(self._config["data"]["root"], name)
        if not folder.is_dir():
            fix = f"Make it with `hmr-jax data prepare {folder.name} SOURCE --out {folder}`"
            if folder.name not in SOURCES:
                fix = "Make it with `hmr-jax data prepare` or `hmr-jax data fit`"
            raise InputError(f"The dataset {folder} is missing. {fix}, or set --config.data.root.")
        return datasets.Dataset(folder)

    def training(self, stage: Stage, steps: range) -> Iterator[Example]:
        """This host's batches for those steps of the stage."""
        uv_mirror = load_uv_mirror(self._config["body"], self._model.body)
        amounts = Augmentation(**stage.augmentation, uv_mirror=uv_mirror)
        if stage.inputs != "poses":
            return self._stream(stage, steps, amounts, jax.process_index(), jax.process_count())
        mix = [(self._poses(name), weight) for name, weight in parse_mix(stage.data).items()]
        body, seed = self._model.body, self._config["seed"]
        whole = poses.batches(mix, body, steps, stage.batch_size, amounts, seed)
        rows = hosts.own_rows(stage.batch_size)
        return (jax.tree.map(lambda x: x[rows[0] : rows[-1] + 1], batch) for batch in whole)

    def plain(self, stage: Stage, steps: range) -> Iterator[Example]:
        """The stage's whole batches, with no augmentation."""
        return self._stream(stage, steps, Augmentation(), 0, 1)

    def preview(self, split: datasets.Split) -> np.ndarray:
        """The images of the split's first batch."""
        (batch,) = self.evaluation(split, range(min(len(split), self._config["batch_size"])))
        return np.asarray(batch.image)

    def evaluation(self, split: datasets.Split, rows: Sequence[int]) -> Iterator[Example]:
        """Those examples of the split, in order."""
        return stream.evaluation_batches(split, self._config["batch_size"], self._model.sizes, rows)

    def _open_split(self, name: str, split: str) -> datasets.Split:
        return self.dataset(name).split(split, self._model.body)

    def _stream(
        self, stage: Stage, steps: range, amounts: Augmentation, host: int, count: int
    ) -> Iterator[Example]:
        return stream.training_batches(
            [(self.split(name, "train"), weight) for name, weight in parse_mix(stage.data).items()],
            steps,
            batch_size=stage.batch_size,
            sizes=self._model.sizes_at(stage.image_size),
            augmentation=amounts,
            seed=self._config["seed"],
            host=host,
            hosts=count,
        )

    def _poses(self, name: str) -> np.ndarray:
        stored = stream.stored_batches(self.split(name, "train"), 256)
        found = np.concatenate([batch.pose[batch.has_body] for _, batch in stored])
        if not len(found):
            raise InputError(f"{name} has no poses. Give it some with `hmr-jax data fit`.")
        return found
