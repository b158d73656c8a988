"""Loads timm's weights into modules that use timm's names."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax import traverse_util

from smpl_jax import InputError

_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


class Pretrained(NamedTuple):
    """Where a module's first weights come from.

    Attributes:
        module: Its path in the network.
        source: A Hugging Face model's name, or a .safetensors file.
        fresh: Layers that keep their random weights.
    """

    module: tuple[str, ...]
    source: str
    fresh: tuple[str, ...] = ()


def load(variables: dict[str, Any], pretrained: Pretrained) -> dict[str, Any]:
    """Replace every parameter and statistic of the module. None may be missing or misshapen."""
    tensors, depth = _read(pretrained.source), len(pretrained.module) + 1
    flat = traverse_util.flatten_dict(variables)
    for path, value in flat.items():
        if path[1:depth] != pretrained.module or path[depth] in pretrained.fresh:
            continue
        key = ".".join([*path[depth:-1], _TORCH_NAMES.get(path[-1], path[-1])])
        tensor = tensors.get(key, np.zeros(0))
        tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        if tensor.shape != value.shape:
            raise InputError(
                f"{pretrained.source} does not fit {'/'.join(pretrained.module)}: {key} is missing "
                f"or is not {value.shape}. Name weights of the same architecture."
            )
        flat[path] = np.ascontiguousarray(tensor, np.float32)
    return traverse_util.unflatten_dict(flat)


def _read(source: str) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(source if Path(source).is_file() else _download(source))
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot get the weights {source} ({reason}). Check the name and the network, give "
            "the path of its model.safetensors, or leave the field empty to start from scratch."
        ) from error


def _download(name: str) -> str:
    import huggingface_hub  # Slow to import, and most runs never need it.

    cached = huggingface_hub.try_to_load_from_cache(name, "model.safetensors")
    if isinstance(cached, str):
        return cached
    return huggingface_hub.hf_hub_download(name, "model.safetensors")
