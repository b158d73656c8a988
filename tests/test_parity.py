"""Comparisons with smplx, timm and transformers. The trunks' weights are downloaded."""

from unittest import mock

import cv2
import jax
import numpy as np
import pytest

import smpl_jax
from hmr_core import detr
from hmr_core.layers import Layers
from hmr_core.trunks import TRUNKS, pretrained
from hmr_jax import detector
from tests import peers
from tests.support import PARENTS, ROOT, random_model

pytestmark = pytest.mark.parity


@pytest.mark.parametrize("count", [1, 40])
def test_smpl_matches_smplx_in_values_and_gradients(tmp_path, count):
    import torch
    from smplx.lbs import lbs

    model, rng = random_model(vertices=6890), np.random.default_rng(0)
    np.savez(tmp_path / "body.npz", **model)
    body = smpl_jax.load(tmp_path / "body.npz")
    pose, betas = rng.normal(0, 0.7, (count, 24, 3)), rng.normal(size=(count, 10))
    pose[0, :3] = [(0, 0, np.pi), (0, 0, 0), (1e-4, 0, 0)]
    weights = [rng.normal(size=(count, n, 3)).astype(np.float32) / n**0.5 for n in (6890, 24)]
    outputs, pull = jax.vjp(lambda *x: smpl_jax.forward(body, *x)[:2], pose, betas)

    inputs = [torch.tensor(x, requires_grad=True) for x in (pose, betas)]
    model["posedirs"] = model["posedirs"].reshape(-1, 207).T
    arrays = [
        torch.tensor(model[k]) for k in ("v_template", "shapedirs", "posedirs", "J_regressor")
    ]
    skeleton = torch.tensor(PARENTS), torch.tensor(model["weights"])
    expected = lbs(inputs[1], inputs[0].flatten(1), *arrays, *skeleton)
    gradients = torch.autograd.grad(expected, inputs, [torch.tensor(w).double() for w in weights])
    for ours, theirs in zip(
        (*outputs, *pull(tuple(weights))), (*expected, *gradients), strict=True
    ):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5, rtol=0)


def assert_same_maps(reference, trunk, source):
    import torch

    images = np.random.default_rng(0).normal(size=(2, 96, 64, 3)).astype(np.float32)
    with torch.no_grad():
        expected = peers.trunk_maps(reference, torch.tensor(images).permute(0, 3, 1, 2))

    shapes = jax.eval_shape(trunk.init, jax.random.key(0), images)
    nested = {collection: {"trunk": values} for collection, values in shapes.items()}
    loaded = pretrained.load(nested, pretrained.Pretrained(("trunk",), source))
    with jax.default_matmul_precision("highest"):
        actual = jax.jit(trunk.apply)({k: v["trunk"] for k, v in loaded.items()}, images)
    for ours, theirs in zip(actual, expected, strict=True):
        assert theirs.std() > 1e-3
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * theirs.max().item())


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k", "hrnet_w18.ms_aug_in1k"])
def test_imagenet_trunks_match_timm(timm, name):
    options = {"outputs": 4} if "hrnet" in name else {}
    trunk = TRUNKS[name.partition(".")[0]](Layers(), **options)
    assert_same_maps(timm.create_model(name, pretrained=True).eval(), trunk, f"timm/{name}")


def test_hrnet_w48_matches_timm_on_random_weights(tmp_path):
    import safetensors.torch

    reference = peers.random_trunk("hrnet_w48")
    safetensors.torch.save_file(reference.state_dict(), path := str(tmp_path / "w48.safetensors"))
    assert_same_maps(reference, TRUNKS["hrnet_w48"](Layers(), outputs=4), path)


@pytest.mark.parametrize("size", [(168, 168), (140, 224)])
def test_dinov2_matches_transformers(size):
    import torch
    import transformers

    images = np.random.default_rng(0).normal(size=(2, *size, 3)).astype(np.float32)
    reference = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    with torch.no_grad():
        states = reference(torch.tensor(images).permute(0, 3, 1, 2), output_hidden_states=True)
        expected = reference.layernorm(states.hidden_states[9]), states.last_hidden_state

    trunk = TRUNKS["dinov2_small"](Layers())
    frozen, _ = pretrained.load_frozen(
        [pretrained.Pretrained(("frozen",), "facebook/dinov2-small")]
    )
    with jax.default_matmul_precision("highest"):
        blocks = jax.jit(trunk.apply)(trunk.lazy_init(jax.random.key(0), images) | frozen, images)
    for ours, theirs in zip((blocks[8], blocks[11]), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * theirs.max().item())


def test_detr_matches_transformers_on_a_padded_picture(timm):
    import torch
    import transformers
    from transformers.utils import import_utils

    # It remembers whether timm is there, and counts torchvision as a part of timm.
    import_utils.is_timm_available.cache_clear()
    with mock.patch.object(import_utils, "is_torchvision_available", lambda: True):
        assert import_utils.is_timm_available()

    canvas = cv2.resize(cv2.imread(str(ROOT / "docs/starter.jpg")), (320, 224))
    size, mask = np.array([200, 270]), np.zeros((1, 224, 320), int)
    mask[:, :200, :270] = 1
    pixels = (
        (canvas / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225] * mask[..., None]
    ).astype("f")
    reference = transformers.DetrForObjectDetection.from_pretrained(detector.NAME).eval()
    with torch.no_grad():
        expected = reference(torch.tensor(pixels).permute(0, 3, 1, 2), torch.tensor(mask))

    with jax.default_matmul_precision("highest"):
        weights = detr.arrange(pretrained.read(detector.NAME)[0])
        logits, boxes = jax.jit(detr.detect)(weights, canvas, size)
    np.testing.assert_allclose(logits, expected.logits[0], atol=2e-3)
    np.testing.assert_allclose(boxes, expected.pred_boxes[0], atol=2e-4)
