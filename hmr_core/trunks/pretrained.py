"""Loads published weights into modules that use the publishers' names."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax import traverse_util

from smpl_jax import InputError

_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_TRUNK_OPTION = "--trunk, or in a config in place of the name"
_FLAX_NAMES = {theirs: ours for ours, theirs in _TORCH_NAMES.items()}


class Pretrained(NamedTuple):
    """Where a module's first weights come from.

    Attributes:
        module: Its path in the network.
        source: A Hugging Face model's name, or a .safetensors file.
        fresh: Layers that keep their random weights.
        frozen: The weights never change, so they are no parameters and are not saved with them.
    """

    module: tuple[str, ...]
    source: str
    fresh: tuple[str, ...] = ()
    frozen: bool = False


class Tensors(NamedTuple):
    """A file's arrays under PyTorch's names and layouts, and what to call that file."""

    arrays: Mapping[str, np.ndarray]
    source: str

    def take(self, key: str, shape: tuple[int, ...], is_kernel: bool = False) -> np.ndarray:
        """The array in Flax's layout, in which it must have that shape."""
        order = ((3, 2, 0, 1) if len(shape) == 4 else (1, 0)) if is_kernel else range(len(shape))
        wanted, found = tuple(shape[axis] for axis in order), self.arrays.get(key)
        if found is None or found.shape != wanted:
            fault = "is missing" if found is None else f"is {found.shape} and not {wanted}"
            raise InputError(
                f"{self.source} does not fit the network: {key} {fault}. "
                "Name weights of the same architecture."
            )
        return np.ascontiguousarray(found.transpose(np.argsort(order)), np.float32)


def torch_key(path: tuple[str, ...]) -> str:
    """PyTorch's name for the variable at that path within a module."""
    return ".".join([*path[:-1], _TORCH_NAMES.get(path[-1], path[-1])])


def load(variables: dict[str, Any], pretrained: Pretrained) -> dict[str, Any]:
    """Replace every parameter and statistic of the module. None may be missing or misshapen."""
    tensors = Tensors(read(pretrained.source)[0], pretrained.source)
    flat, depth = traverse_util.flatten_dict(variables), len(pretrained.module) + 1
    for path, value in flat.items():
        if path[1:depth] == pretrained.module and path[depth] not in pretrained.fresh:
            flat[path] = tensors.take(torch_key(path[depth:]), value.shape, path[-1] == "kernel")
    return traverse_util.unflatten_dict(flat)


def load_frozen(wanted: Iterable[Pretrained]) -> tuple[dict[str, Any], str]:
    """A network's `frozen` collection, and the SHA-256 of the files that it came from."""
    tensors, hashes = {}, []
    for pretrained in wanted:
        tensors[pretrained.module], path = read(pretrained.source)
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return traverse_util.unflatten_dict(tensors), ",".join(hashes)


def as_variables(tensors: Mapping[str, np.ndarray], prefix: str) -> dict[str, Any]:
    """A ResNet's variables, from the tensors whose names have the prefix."""
    flat = {}
    for key, tensor in tensors.items():
        layer, _, role = key.removeprefix(prefix).rpartition(".")
        if key.startswith(prefix) and role != "num_batches_tracked":
            name = "kernel" if tensor.ndim == 4 else _FLAX_NAMES.get(role, role)
            collection = "batch_stats" if role.startswith("running") else "params"
            flat[collection, *layer.split(".", 1), name] = _channels_last(tensor)
    return traverse_util.unflatten_dict(flat)


def read(source: str, option: str = _TRUNK_OPTION) -> tuple[dict[str, np.ndarray], Path]:
    """The tensors of a Hugging Face model or a .safetensors file, and where they lie."""
    try:
        path = Path(source if Path(source).is_file() else _download(source))
        return safetensors.numpy.load_file(path), path
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot get the weights {source} ({reason}). Check the name and the network, or "
            "fetch its model.safetensors from huggingface.co on another machine, put it anywhere, "
            f"and give its path as {option}."
        ) from error


def cached(name: str) -> str | None:
    """A Hugging Face model's file, if it has been downloaded."""
    import huggingface_hub  # Slow to import, and most runs never need it.

    path = huggingface_hub.try_to_load_from_cache(name, "model.safetensors")
    return path if isinstance(path, str) else None


def _channels_last(tensor: np.ndarray) -> np.ndarray:
    return tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor


def _download(name: str) -> str:
    import huggingface_hub

    return cached(name) or huggingface_hub.hf_hub_download(name, "model.safetensors")
