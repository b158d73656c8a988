"""`convert`: released PyTorch checkpoints as our files. Only this module imports PyTorch."""

import dataclasses
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
import torch
from flax import traverse_util

import dcgnet_jax
import smpl_jax
from dcgnet_jax import released
from hmr_core import trunks
from hmr_core.layers import Layers
from hmr_core.trunks.pretrained import Tensors, torch_key
from hmr_jax import files, model_files
from hmr_jax.model import Model
from smpl_jax import InputError, companions

_MODELS: dict[str, Any] = {
    "spin": ("hmr", dcgnet_jax.HmrSettings(), released.from_spin),
    "graphcmr": ("cmr", dcgnet_jax.CmrSettings(as_released=True), released.from_graphcmr),
}


def convert(name: str, source: Path, out: Path, body: str) -> None:
    """Write a model file, or for `hrnet` a file to give as `model.trunk_weights`."""
    if name == "hrnet":
        files.write_bytes(out, safetensors.numpy.save(_hrnet(read(source))))
        return
    method, settings, find = _MODELS[name]
    config = {"method": method, "model": dataclasses.asdict(settings), "body": body}
    if not body or len(smpl_jax.load(body).template) != companions.VERTICES:
        raise InputError(f"{source} was trained with SMPL's neutral model. Give that as --body.")
    model = Model(config | {"precision": "float32"})
    tensors, shapes = read(source), traverse_util.flatten_dict(model.shapes())
    variables = {path: find(tensors, path[1:], value.shape) for path, value in shapes.items()}
    config |= {"description": f"Converted from {source.name}.", **model.fingerprints}
    model_files.write(out, config, traverse_util.unflatten_dict(variables), exactly=True)


def read(path: Path) -> Tensors:
    """Every tensor of a checkpoint by its dotted name. The file can run no code."""
    try:
        content = torch.load(path, "cpu", weights_only=True)
        flat = traverse_util.flatten_dict(_plain(content), sep=".")
    except OSError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors and numbers. Download it again."
        ) from error
    except Exception as error:  # A file that is cut off fails in many ways.
        raise InputError(
            f"{path} is cut off or is no PyTorch checkpoint. Download it again."
        ) from error
    arrays = {k: x.detach().float().numpy() for k, x in flat.items() if torch.is_tensor(x)}
    return Tensors({k.replace("module.", ""): x for k, x in arrays.items()}, str(path))


def _plain(value: Any) -> Any:
    return {str(k): _plain(x) for k, x in value.items()} if isinstance(value, Mapping) else value


def _hrnet(tensors: Tensors) -> dict[str, np.ndarray]:
    network, image = trunks.TRUNKS["hrnet_w48"](Layers()), np.zeros((1, 32, 32, 3), np.float32)
    shapes = traverse_util.flatten_dict(jax.eval_shape(network.init, jax.random.key(0), image))
    for path, value in shapes.items():
        tensors.take(torch_key(path[1:]), value.shape, is_kernel=path[-1] == "kernel")
    keys = (torch_key(path[1:]) for path in shapes)
    return {key: np.ascontiguousarray(tensors.arrays[key]) for key in keys}
