"""Writes each file in one step, so that a crash leaves the old one or the new."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then creates or replaces `path`. Missing folders are made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.incomplete")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write the bytes."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON."""
    write_bytes(path, f"{json.dumps(value, indent=2)}\n".encode())


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file that opens without pickle."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def write_picture(path: Path, rgb: np.ndarray) -> None:
    """Write a picture in the format that its ending names."""
    write_bytes(path, cv2.imencode(path.suffix, rgb[..., ::-1])[1].tobytes())
