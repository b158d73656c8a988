"""Writes each file in one step, so that a crash leaves the old one or the new."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np


def write_bytes(path: Path, content: bytes) -> None:
    """Create or replace the file, and any folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.incomplete")
    scratch.write_bytes(content)
    scratch.replace(path)


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON."""
    write_bytes(path, f"{json.dumps(value, indent=2)}\n".encode())


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file that opens without pickle."""
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    write_bytes(path, content.getvalue())


def write_picture(path: Path, rgb: np.ndarray) -> None:
    """Write a picture in the format that its ending names."""
    write_bytes(path, cv2.imencode(path.suffix, rgb[..., ::-1])[1].tobytes())
