"""SMPL. Both sides return every vertex, and differentiate by pose and betas."""

import functools
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from smplx.lbs import lbs

import smpl_jax
from benchmarks.racing import Race, tensor
from smpl_jax import safe_arrays

_KEYS = ("v_template", "shapedirs", "posedirs", "J_regressor", "weights", "f", "kintree_table")


def races(body_file: Path) -> Iterator[Race]:
    """Against smplx, and the two other libraries that have SMPL in JAX."""
    entries, body = safe_arrays.read(body_file), smpl_jax.load(body_file)
    arrays = {key: safe_arrays.to_array(entries[key]) for key in _KEYS}
    arrays["shapedirs"] = arrays["shapedirs"][..., :10]
    ours = _both_ways(lambda body, *x: smpl_jax.forward(body, *x).vertices, body)
    peers = {"smplx": _smplx(arrays), "smplfitter": _smplfitter(arrays)}
    peers["body-models"] = _body_models(arrays)
    for peer, theirs in peers.items():
        for way, name in enumerate(("forward", "forward and backward")):
            for batch in (1, 64, 512):
                rng, shapes = np.random.default_rng(batch), [(24, 3), (10,), body.template.shape]
                given = [rng.normal(0, 0.4, (batch, *x)).astype(np.float32) for x in shapes]
                inputs = jax.device_put(given)
                own = [tensor(x, grad=True) for x in given] if peer == "smplx" else inputs
                calls = functools.partial(theirs[way], *own), functools.partial(ours[way], *inputs)
                yield Race(f"SMPL {name}, batch {batch}", peer, *calls, tolerance=2e-5)


def _both_ways(skinning: Callable[..., Any], model: Any = None) -> list[Callable[..., Any]]:
    def forward(model: Any, pose: Any, betas: Any, _: Any) -> Any:
        return (skinning(model, pose, betas),)

    def both(model: Any, pose: Any, betas: Any, cotangent: Any) -> Any:
        vertices, pull = jax.vjp(functools.partial(skinning, model), pose, betas)
        return vertices, *pull(cotangent)

    in_float32 = jax.default_matmul_precision("highest")
    return [functools.partial(jax.jit(in_float32(way)), model) for way in (forward, both)]


def _smplx(arrays: dict[str, np.ndarray]) -> list[Callable[..., Any]]:
    own = arrays | {"posedirs": arrays["posedirs"].reshape(-1, 207).T}
    *blends, weights = (tensor(own[key]).contiguous() for key in _KEYS[:5])
    model = (*blends, torch.tensor(smpl_jax.joints.PARENTS), weights)

    def forward(pose: Any, betas: Any, _: Any) -> Any:
        return lbs(betas, pose.flatten(1), *model)[:1]

    def both(pose: Any, betas: Any, cotangent: Any) -> Any:
        (vertices,) = forward(pose, betas, None)
        return vertices, *torch.autograd.grad(vertices, (pose, betas), cotangent)

    return [torch.inference_mode()(forward), both]


def _smplfitter(arrays: dict[str, np.ndarray]) -> list[Callable[..., Any]]:
    from smplfitter.jax import BodyModel

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "basicmodel_neutral_lbs_10_207_0_v1.1.0.pkl").write_bytes(pickle.dumps(arrays))
        np.save(Path(folder, "kid_template.npy"), np.zeros_like(arrays["v_template"]))
        model = BodyModel("smpl", "neutral", folder, 10)
    return _both_ways(lambda _, pose, betas: model(pose, betas)["vertices"])


def _body_models(arrays: dict[str, np.ndarray]) -> list[Callable[..., Any]]:
    from body_models.smpl.jax import SMPL

    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "body.npz"), **arrays)
        model = SMPL(model_path=path)

    def skinning(_: None, pose: Any, betas: Any) -> Any:
        return model.forward_vertices(pose[:, 1:], pelvis_rotation=pose[:, 0], shape=betas)

    return _both_ways(skinning)
