"""The dataset of generated people, built on first use and kept in a cache."""

import dataclasses
import hashlib
from collections.abc import Iterable
from pathlib import Path

import filelock
import numpy as np

from input_pipeline.datasets import ExampleBuilder, Named
from input_pipeline.generated import backgrounds, people
from input_pipeline.offline_tensorflow import tfds
from smpl_jax import Body, prior


@dataclasses.dataclass(frozen=True)
class Options:
    """The fields of `config.data.generated`.

    Attributes:
        count: People in the training split.
        held_out: People in each of the validation and test splits.
        size: The side of the stored pictures; about 1.4 times the network's input.
        backgrounds: A folder of photos without people; empty for drawn clutter.
        prior: A file from `tools/fit_pose_prior.py`; empty for the shipped one.
    """

    count: int
    held_out: int
    size: int
    backgrounds: str = ""
    prior: str = ""


class Generated(ExampleBuilder):
    """Generated people. The splits share no person."""

    VERSION = tfds.core.Version("1.0.0")  # Raise it when the pictures change, to renew caches.

    def __init__(self, body: Body, options: Options) -> None:
        super().__init__(body)
        self._body, self._options = body, options
        self._prior = prior.load(options.prior)
        self._photos = backgrounds.find_photos(options.backgrounds)

    def splits(self) -> dict[str, tuple[int, Iterable[Named]]]:
        options = self._options
        counts = {"train": options.count, "validation": options.held_out, "test": options.held_out}
        return {
            split: (count, self._examples(split, count, seed))
            for seed, (split, count) in enumerate(counts.items())
        }

    def cached(self, cache: Path) -> Path:
        """The dataset's folder, named after all that decides its content, and built if absent."""
        options, digest = self._options, hashlib.sha256(np.asarray(self._prior.factors).tobytes())
        photos = [(path.name, path.stat().st_size) for path in self._photos]
        recipe = (options.count, options.held_out, options.size, self._body.fingerprint, photos)
        digest.update(repr((str(self.VERSION), recipe)).encode())
        folder = cache / digest.hexdigest()[:16]
        cache.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                self.write(folder)
        return folder

    def _examples(self, split: str, count: int, seed: int) -> Iterable[Named]:
        size, photos = self._options.size, self._photos
        examples = people.generate(
            self._body, self._prior, count=count, size=size, seed=seed, backgrounds=photos
        )
        return ((f"{split}-{number}", example) for number, example in enumerate(examples))
