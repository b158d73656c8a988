"""The dataset of generated people, built on first use and kept in a cache."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import filelock
import numpy as np

from input_pipeline.datasets import ExampleBuilder, Named
from input_pipeline.generated import backgrounds
from input_pipeline.generated.options import Options
from input_pipeline.offline_tensorflow import tfds
from smpl_jax import Body, prior


class Generated(ExampleBuilder):
    """Generated people. The splits share no person."""

    VERSION = tfds.core.Version("1.1.0")  # Raise it when the pictures change, to renew caches.

    def __init__(self, body: Body, options: Options) -> None:
        super().__init__(body)
        self._body, self._options = body, options
        self._prior = prior.load(options.prior)
        self._photos = backgrounds.find(options.backgrounds)

    def splits(self) -> dict[str, tuple[int, Iterable[Named]]]:
        return {split: (n, self._examples(split)) for split, n in self._options.counts.items()}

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

    def _examples(self, split: str) -> Iterable[Named]:
        examples = self._options.generate(self._body, split)
        return ((f"{split}-{number}", example) for number, example in enumerate(examples))
