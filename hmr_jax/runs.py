"""A run's folder: its record of the config and body, and the right to write to it."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from flax import traverse_util

from hmr_jax import files
from hmr_jax.model import Config
from smpl_jax import InputError

FORMAT_VERSION = 1

# These may change when a run resumes. Files may move: those that still matter have fingerprints.
_FREE_FIELDS = (
    *("max_steps", "log_every", "checkpoint_every", "rematerialize"),
    *("protocol", "refine", "description"),
)
_DATASETS = "dataset_fingerprints"
_FREE_PATHS = ("body", "data.root", "model.trunk_weights")


def read_config(workdir: Path) -> Config:
    """The config that a run was trained with."""
    path = workdir / "config.json"
    try:
        config = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is missing or damaged. Give the --workdir of a run that train.py made."
        ) from error
    if not isinstance(config, dict) or config.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} is from another program or a later release of hmr-jax.")
    return config


def checked_config(workdir: Path, config: Config, fingerprints: Config, resuming: bool) -> Config:
    """The config as a run records it. A run that resumes must not change what it is training."""
    stamped = {**config, "format_version": FORMAT_VERSION, **fingerprints}
    before = read_config(workdir) if resuming else {}
    if resuming and (changes := _changes(before, json.loads(json.dumps(stamped)))):
        raise InputError(
            f"{workdir} was trained with another config: {'; '.join(changes)}. "
            "Restore those fields, or choose another --workdir."
        )
    return stamped | {_DATASETS: before.get(_DATASETS, {}) | config.get(_DATASETS, {})}


def with_datasets(config: Config, fingerprints: dict[str, str]) -> Config:
    """The config, knowing what its datasets hold. They may move, but not be swapped."""
    return {**config, _DATASETS: fingerprints}


def write_config(workdir: Path, stamped: Config) -> None:
    """Record what `checked_config` gave."""
    files.write_json(workdir / "config.json", stamped)


@contextlib.contextmanager
def exclusive(workdir: Path) -> Iterator[None]:
    """Create the folder, and keep other trainers out of it."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another process is training in {workdir}. Stop it, or choose another --workdir."
        ) from error
    with lock:
        yield


def recipe(config: Config) -> dict[str, Any]:
    """The fields that decide what a run learns, by their dotted names."""
    fields = traverse_util.flatten_dict({**config, _DATASETS: {}}, sep=".")
    return {k: value for k, value in fields.items() if k not in (*_FREE_FIELDS, *_FREE_PATHS)}


def _changes(old: Config, new: Config) -> list[str]:
    before, after = recipe(old), recipe(new)
    return [
        f"the dataset {name} was {was} and is now {new[_DATASETS][name]}"
        for name, was in old.get(_DATASETS, {}).items()
        if new.get(_DATASETS, {}).get(name, was) != was
    ] + [
        f"{field} was {before.get(field)!r} and is now {after.get(field)!r}"
        for field in sorted(before.keys() | after.keys())
        if before.get(field) != after.get(field)
    ]
