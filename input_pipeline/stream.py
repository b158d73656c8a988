"""The tf.data stream: read, decode, augment, batch and prefetch."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from hmr_core.example import Example, stack, unlabelled
from input_pipeline.augmentation import Augmentation, augment_stored
from input_pipeline.datasets import Split, names, parse
from input_pipeline.offline_tensorflow import tf
from input_pipeline.sampling import Sampler
from smpl_jax import InputError

_WORKERS = min(4, os.cpu_count() or 1)  # More would only queue for the GIL.


def training_batches(
    mix: Sequence[tuple[Split, float]],
    steps: range,
    *,
    batch_size: int,
    sizes: tuple[int, int],
    augmentation: Augmentation,
    seed: int,
    host: int = 0,
    hosts: int = 1,
) -> Iterator[Example]:
    """This host's share of each step's global batch. `sizes` are the image's and the UVI map's.

    An example's randomness depends only on the seed, the step and its place in the global batch.
    """
    splits, weights = zip(*mix, strict=True)
    sampler = Sampler([len(split) for split in splits], weights, batch_size, seed)
    places = slice(host * batch_size // hosts, (host + 1) * batch_size // hosts)

    def read(step: int) -> tuple[list[bytes], list[tuple[int, ...]]]:
        chosen = sampler.batch(int(step))[places]
        records = [splits[dataset][row] for dataset, row in chosen]
        return records, sampler.seeds(step)[places]

    return _batches(steps, read, sizes, augmentation)


def evaluation_batches(
    split: Split, batch_size: int, sizes: tuple[int, int], rows: Sequence[int] = ()
) -> Iterator[Example]:
    """Those rows or else all, in order and unaugmented. The last batch may be short."""
    rows = rows or range(len(split))

    def read(start: int) -> tuple[list[bytes], list[tuple[int, ...]]]:
        records = [split[row] for row in rows[start : start + batch_size]]
        return records, [(0, 0, 0)] * len(records)

    return _batches(range(0, len(rows), batch_size), read, sizes, Augmentation())


def stored_batches(split: Split, batch_size: int) -> Iterator[tuple[list[str], Example]]:
    """Every example once, with its name and as it is stored: its images are still encoded."""
    for start in range(0, len(split), batch_size):
        records = [split[row] for row in range(start, min(start + batch_size, len(split)))]
        yield names(records), Example(*(np.asarray(field) for field in parse(records)))


def _batches(
    numbers: range,
    read: Callable[[int], tuple[list[bytes], list[tuple[int, ...]]]],
    sizes: tuple[int, int],
    augmentation: Augmentation,
) -> Iterator[Example]:
    faults: list[InputError] = []

    def read_arrays(number: int) -> tuple[np.ndarray, np.ndarray]:
        try:
            records, seeds = read(number)
        except InputError as error:  # TensorFlow would bury it in an error of its own.
            faults.append(error)
            raise
        return np.array(records, object), np.array(seeds, np.int64)

    def fetch(number: Any) -> tuple[Any, Any]:
        records, seeds = tf.numpy_function(read_arrays, [number], [tf.string, tf.int64])
        return tf.ensure_shape(records, [None]), tf.ensure_shape(seeds, [None, 3])

    def crop(seeds: np.ndarray, *fields: np.ndarray) -> Example:
        return stack(
            augment_stored(Example(*row), seed, augmentation, sizes)
            for seed, *row in zip(seeds, *fields, strict=True)
        )

    def prepare(records: Any, seeds: Any) -> Example:
        types = [blank.dtype for blank in unlabelled()]
        return Example(*tf.numpy_function(crop, [seeds, *parse(records)], types, stateful=False))

    # OpenCV's own threads gain nothing on crops, and spin on the cores that train.
    cv2.setNumThreads(1)
    # Whole batches move through the stream: on single examples, TensorFlow's overhead for each
    # operation costs more than the work.
    dataset = tf.data.Dataset.range(numbers.start, numbers.stop, numbers.step).map(fetch)
    dataset = dataset.map(prepare, num_parallel_calls=_WORKERS, deterministic=True)
    try:
        yield from dataset.prefetch(2).as_numpy_iterator()
    except tf.errors.OpError as error:
        raise faults[0] if faults else error from None
