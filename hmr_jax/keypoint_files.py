"""Reads points from a user's .npz file, with a message for each way that can go wrong."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smpl_jax import InputError, safe_arrays


class KeypointFile:
    """An .npz file of points and their names."""

    def __init__(self, path: Path) -> None:
        self._path, self._entries = path, safe_arrays.read(path)

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def names(self, key: str, default: Sequence[str] = ()) -> tuple[str, ...]:
        """A list of names."""
        if default and key not in self:
            return tuple(default)
        values = self._array(key, "US", "names")
        try:
            return tuple(values.astype(str).ravel().tolist())
        except (SystemError, UnicodeError) as error:
            raise InputError(f"{self._path}: {key} is not text. Save it as Unicode.") from error

    def points(self, key: str, count: int, widths: Sequence[int]) -> np.ndarray:
        """A (people, count, width) array. One person's may lack the first axis."""
        values = self._array(key, "fiu", "numbers").astype(np.float32)
        if values.ndim not in (2, 3) or values.shape[-2] != count or values.shape[-1] not in widths:
            wanted = " or ".join(f"(people, {count}, {width})" for width in widths)
            raise InputError(f"{self._path}: {key} has shape {values.shape}. Save it as {wanted}.")
        return values.reshape(-1, *values.shape[-2:])

    def _array(self, key: str, kinds: str, what: str) -> np.ndarray:
        values = self._entries.get(key)
        if not isinstance(values, np.ndarray) or values.dtype.kind not in kinds:
            raise InputError(f"{self._path} needs a plain NumPy array of {what} called {key}.")
        return values
