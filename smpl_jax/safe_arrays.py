"""Reads arrays from pickles and .npz files without running any code that they name.

Every global that such a file may mention is replaced by an inert stand-in that only records its
arguments. Arrays are then rebuilt from those records, so not even NumPy's unpickling hooks run.
"""

import io
import math
import pickle
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from smpl_jax.errors import InputError

MAX_BYTES = 1 << 30
"""The most that a file, or any array in it, may hold. SMPL's largest release has 247 MB."""

_LISTED_BYTES = 64  # About what NumPy spends on each value of a nested list.


class _Record:
    """What a pickle did to an object: the arguments that made it and the state it was given."""

    args: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


_SPARSE = ("csc_matrix", "csr_matrix", "coo_matrix", "csc_array", "csr_array", "coo_array")
_KNOWN_GLOBALS = {
    "numpy": ("_reconstruct", "ndarray", "dtype", "scalar", "_frombuffer"),
    "chumpy": ("Ch", "Select"),
    "scipy": _SPARSE,
    "__builtin__": ("set", "object", "bytes"),
    "builtins": ("set", "object", "bytes"),
}


class _Unpickler(pickle._Unpickler):
    """Python's own. The C one allocates whatever a few bytes of a file ask it to."""

    dispatch = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]
    }

    def find_class(self, module: str, name: str) -> Any:
        if name == "_reconstructor" and module in ("copy_reg", "copyreg"):
            return lambda stand_in, *_: stand_in()
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text.encode("latin1")
        if name in _KNOWN_GLOBALS.get(module.partition(".")[0], ()):
            return type(name, (_Record,), {})
        raise InputError(f"it asks to run {module}.{name}, which is not array data")


def read(path: Path, only: Collection[str] = ()) -> dict[str, Any]:
    """The entries of a pickled dict or an .npz file; pass those you need to `to_array`.

    Given `only`, the other members of an .npz file are not opened.

    Raises:
        InputError: If the file is missing, too large, cut off, or names anything but arrays.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the path of a .pkl or .npz file.")
    try:
        _check_size(path.stat().st_size)
        if path.suffix.lower() == ".npz":
            entries = _read_npz(path, only)
        else:
            entries = _unpickle(io.BytesIO(path.read_bytes()))
    except (InputError, OSError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    except Exception as error:  # A damaged pickle can fail with nearly any exception.
        raise InputError(
            f"{path} is cut off, damaged, or not a .pkl or .npz file ({error}). "
            "Download or unpack it again."
        ) from error
    if not isinstance(entries, dict):
        raise InputError(f"{path} does not hold a dictionary of arrays.")
    return entries


def to_array(entry: Any) -> np.ndarray:
    """A dense array from a NumPy, chumpy or SciPy sparse entry."""
    if not isinstance(entry, _Record):
        _check_size(_LISTED_BYTES * _listed_values(entry))
        return np.asarray(entry)
    kind, state = type(entry).__name__, entry.state
    if kind == "Ch":
        return to_array(state["x"])
    if kind == "Select":
        chosen = to_array(state["a"]).ravel()[to_array(state["idxs"])]
        return chosen.reshape(state.get("preferred_shape") or -1)
    if kind in _SPARSE:
        sides, places, values = to_coordinates(entry)
        np.add.at(dense := np.zeros(sides), places, values)
        return dense
    if kind == "scalar":
        return _from_bytes(entry.args[1], entry.args[0])[0]
    if kind == "_frombuffer":
        data, dtype, shape, order = entry.args[:4]
    else:
        shape, dtype, fortran, data = state[-4:]
        order = "F" if fortran else "C"
    if isinstance(data, list):  # An object array: how np.savez wraps a sparse matrix.
        (wrapped,) = data
        return to_array(wrapped)
    return _from_bytes(data, dtype).reshape(shape, order=order)


def to_list(entry: Any) -> list[Any]:
    """The entries in an object array."""
    return list(entry.state[-1])


def to_coordinates(entry: Any) -> tuple[tuple[int, int], tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The shape of a SciPy sparse entry, the rows and columns of its values, and those."""
    layout, state = type(entry).__name__[:3], entry.state
    shape = state.get("_shape") or state["shape"]
    _check_size(8 * math.prod(shape))
    values = to_array(state["data"])
    if layout == "coo":
        rows, columns = map(to_array, state.get("coords") or (state["row"], state["col"]))
    else:
        minor = to_array(state["indices"])
        major = np.searchsorted(to_array(state["indptr"]), np.arange(len(minor)), "right") - 1
        rows, columns = (major, minor) if layout == "csr" else (minor, major)
    return shape, (rows, columns), values


def _listed_values(entry: Any) -> int:
    """A pickle can put one list in another many times over, for a few bytes each."""
    count = 1
    for _ in range(64):  # NumPy's most axes.
        if isinstance(entry, list | tuple) and entry:
            count, entry = count * len(entry), entry[0]
    return count


def _from_bytes(data: str | bytes, dtype: _Record) -> np.ndarray:
    raw = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(raw, dtype.state[1] + dtype.args[0])


def _unpickle(file: io.BytesIO) -> Any:
    return _Unpickler(file, encoding="latin1").load()


def _read_npz(path: Path, only: Collection[str]) -> dict[str, Any]:
    entries = {}
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            key = member.filename.removesuffix(".npy")
            if key != member.filename and (key in only or not only):
                # Only so does zipfile unpack no more than the member says that it holds.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InputError("it is not compressed as NumPy does it. Use np.savez")
                with archive.open(member) as file:
                    entries[key] = _read_npy(file.read(member.file_size))
    return entries


def _read_npy(content: bytes) -> Any:
    file, npy = io.BytesIO(content), np.lib.format
    first_version = npy.read_magic(file) == (1, 0)
    header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, fortran, dtype = header(file)
    if dtype.hasobject:
        return _unpickle(file)
    _check_size(8 * math.prod(shape))  # As it will be, once it is converted.
    values = np.frombuffer(content, dtype, offset=file.tell())
    return values.reshape(shape, order="F" if fortran else "C")


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it holds {size >> 20} MiB, over the limit of {MAX_BYTES >> 20} MiB")
