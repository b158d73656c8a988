"""A body that costs what SMPL does: the open one, with dense random pose blend shapes."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from smpl_jax.loading import OPEN_BODY


@contextlib.contextmanager
def body_file(given: Path | None) -> Iterator[Path]:
    """The user's file, or else a temporary one."""
    with tempfile.TemporaryDirectory() as folder:
        arrays = dict(np.load(OPEN_BODY))
        arrays["posedirs"] = np.random.default_rng(0).normal(0, 1e-3, arrays["posedirs"].shape)
        np.savez(path := Path(folder, "body.npz"), **arrays)
        yield given or path
