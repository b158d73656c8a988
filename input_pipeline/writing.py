"""Writes a dataset's shards on all cores, so that a killed run can resume."""

import collections
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import filelock
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from hmr_core import progress
from hmr_core.example import Example
from input_pipeline.datasets import FEATURES, FORMAT_VERSION
from input_pipeline.encoding import encode_images
from input_pipeline.offline_tensorflow import tfds
from smpl_jax import Body, InputError

Named = tuple[str, Example]
"""An example framed with `augmentation.CONTEXT`, and the name of its photo or frame."""

_WORKERS = min(os.cpu_count() or 1, 32)


class Shard(NamedTuple):
    """A run of one split's examples.

    Attributes:
        recipe: All that decides them. An earlier run's shard with the same recipe is kept; with
            none, it is always written afresh.
    """

    split: str
    examples: Callable[[], Iterable[Named]]
    recipe: bytes = b""


def write(
    out: Path, name: str, shards: Iterable[Shard], total: int, facts: dict[str, Any]
) -> dict[str, int]:
    """Build the dataset beside `out` and rename it, so that a folder there is always whole.

    `facts` go into its metadata. Returns the length of each split.
    """
    refuse_existing(out)
    scratch = out.with_name(f".{out.name}.incomplete")
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(scratch / "lock", blocking=False):
            try:
                files = _write_shards(scratch, f"Preparing {name}", shards, total)
            finally:
                if not any(scratch.glob("*.shard")):
                    shutil.rmtree(scratch)
            if not files:
                raise InputError(f"Found nothing to put in {out}. Check the source.")
            metadata = {"format_version": FORMAT_VERSION, "dataset": name, **facts}
            sizes = _assemble(scratch / "whole", files, metadata)
            (scratch / "whole").replace(out)
    except filelock.Timeout as error:
        raise InputError(f"Another process is writing {out}. Wait for it, or stop it.") from error
    shutil.rmtree(scratch)
    return sizes


def refuse_existing(out: Path) -> None:
    """A dataset never replaces anything."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Delete it or choose another --out.")


def labelled_for(body: Body, splits: Iterable[str]) -> dict[str, Any]:
    """The facts that tie those splits' parameters and UVI maps to a body."""
    return {"body": body.name, "body_fingerprint": body.fingerprint, "body_splits": sorted(splits)}


def _write_shards(
    scratch: Path, title: str, shards: Iterable[Shard], total: int
) -> dict[str, list[Path]]:
    files, stop = collections.defaultdict[str, list[Path]](list), threading.Event()

    def work(shard: Shard, path: Path) -> None:
        if shard.recipe and path.exists():
            return advance(_length(path))
        writer = ArrayRecordWriter(str(partial := path.with_suffix(".partial")), "group_size:1")
        try:
            for name, example in shard.examples():
                if stop.is_set():
                    return None
                features = {"name": name, **encode_images(example)._asdict()}
                writer.write(FEATURES.serialize_example(features))
                advance(1)
        finally:
            writer.close()
        partial.replace(path)
        return None

    running: collections.deque[Future[None]] = collections.deque()
    with progress.counter(title, total) as advance, ThreadPoolExecutor(_WORKERS) as pool:
        try:
            for number, shard in enumerate(shards):
                path = scratch / f"{number}-{hashlib.sha256(shard.recipe).hexdigest()[:32]}.shard"
                files[shard.split].append(path)
                running.append(pool.submit(work, shard, path))
                if len(running) >= 2 * _WORKERS:  # So that few shards' labels are held at once.
                    running.popleft().result()
            while running:
                running.popleft().result()
        finally:
            stop.set()
    return files


def _assemble(
    folder: Path, files: dict[str, list[Path]], metadata: dict[str, Any]
) -> dict[str, int]:
    """Give the shards the names and the metadata of a TFDS dataset."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    splits = []
    for split, paths in files.items():
        lengths, size = list(map(_length, paths)), sum(path.stat().st_size for path in paths)
        splits.append(tfds.core.SplitInfo(split, lengths, size))
        for number, path in enumerate(paths):
            path.replace(folder / f"examples-{split}.array_record-{number:05}-of-{len(paths):05}")
    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=FEATURES,
        split_infos=splits,
        check_data=False,
        metadata=tfds.core.MetadataDict(metadata),
    )
    return {split.name: split.num_examples for split in splits}


def _length(path: Path) -> int:
    return ArrayRecordReader(str(path)).num_records()
