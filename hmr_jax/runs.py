"""A run's folder: its record of the config and body, and the right to write to it."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from flax import traverse_util

from hmr_jax.model import Config
from smpl_jax import Body, InputError

FORMAT_VERSION = 1

# These may change when a run resumes. The body may move, since its fingerprint is compared.
_FREE_FIELDS = ("max_steps", "log_every", "checkpoint_every", "protocol", "description")
_FREE_PATHS = ("body", "data.root")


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


def write_config(workdir: Path, config: Config, body: Body, resuming: bool) -> None:
    """Record the config. A run that resumes must not change what it is training."""
    stamped = {**config, "format_version": FORMAT_VERSION, "body_fingerprint": body.fingerprint}
    if resuming and (changes := _changes(read_config(workdir), json.loads(json.dumps(stamped)))):
        raise InputError(
            f"{workdir} was trained with another config: {'; '.join(changes)}. "
            "Restore those fields, or choose another --workdir."
        )
    write_json(workdir / "config.json", stamped)


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON."""
    write_text(path, json.dumps(value, indent=2) + "\n")


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, so that a crash leaves the old one or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.incomplete")
    scratch.write_text(text)
    scratch.replace(path)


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


def _changes(old: Config, new: Config) -> list[str]:
    before, after = (traverse_util.flatten_dict(config, sep=".") for config in (old, new))
    return [
        f"{field} was {before.get(field)!r} and is now {after.get(field)!r}"
        for field in sorted((before.keys() | after.keys()) - {*_FREE_FIELDS, *_FREE_PATHS})
        if before.get(field) != after.get(field)
    ]
