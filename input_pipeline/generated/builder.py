"""Generated people as a dataset, built once and kept in a cache."""

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np

from input_pipeline import writing
from input_pipeline.generated import backgrounds
from input_pipeline.generated.options import Options
from smpl_jax import Body, prior

_VERSION = "1.1.0"  # Raise it when the pictures change, to renew caches.


def cached(body: Body, options: Options, cache: Path) -> Path:
    """The dataset's folder, named after all that decides its content, and built if absent."""
    digest = hashlib.sha256(np.asarray(prior.load(options.prior).factors).tobytes())
    photos = [(path.name, path.stat().st_size) for path in backgrounds.find(options.backgrounds)]
    recipe = (options.count, options.held_out, options.size, body.fingerprint, photos)
    digest.update(repr((_VERSION, recipe)).encode())
    folder, counts = cache / digest.hexdigest()[:16], options.counts

    def people(split: str) -> Iterator[writing.Named]:
        return ((f"{split}{n}", x) for n, x in enumerate(options.generate(body, split)))

    cache.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            shards = (writing.Shard(split, functools.partial(people, split)) for split in counts)
            facts = writing.labelled_for(body, counts)
            writing.write(folder, "generated", shards, sum(counts.values()), facts)
    return folder
