"""Files of format version 1, which every later release must open. Never write them again."""

import shutil

import numpy as np
import pytest

import hmr_jax
import smpl_jax
from hmr_jax import cli, model_files
from smpl_jax import InputError
from tests.support import DATA, logged, report

STORED = DATA / "format_1"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    return tmp_path / "stored"


def test_the_model_file_gives_the_stored_prediction(folder, body):
    stored = np.load("photo.jpg.npz")
    people = hmr_jax.load("model.safetensors").predict("photo.jpg", whole_image=True)
    for key in ("pose", "betas", "translation", "joints", "vertices", "box"):
        np.testing.assert_allclose(getattr(people, key), stored[key], atol=2e-3, rtol=1e-3)
    mesh = smpl_jax.forward(body, stored["pose"], stored["betas"])
    np.testing.assert_allclose(mesh.joints + stored["translation"], stored["joints"], atol=1e-4)


def test_a_model_file_with_another_networks_weights_is_refused(folder):
    config, variables = model_files.read("model.safetensors")
    del variables["params"]["extractor"]["fc2"]
    model_files.write(folder / "odd.safetensors", config, variables)
    with pytest.raises(InputError, match="extractor/fc2/bias is absent"):
        hmr_jax.load("odd.safetensors").predict("photo.jpg", whole_image=True)


@pytest.mark.slow
def test_the_run_is_scored_and_resumed_on_the_dataset(folder):
    before = report(folder / "run")
    cli.main(["eval", "--workdir=run"])
    assert report(folder / "run")["metrics"] == pytest.approx(before["metrics"])
    fields = {"model.trunk": "dinov2_tiny", "model.trunk_weights": "trunk.safetensors"}
    fields |= {"model.image_size": 28, "model.width": 8, "batch_size": 2, "max_steps": 3}
    fields |= {"data.root": ".", "data.mix": "lsp", "protocol": "lsp_validation"}
    fields |= {"stages.main.learning_rate": 0.01}
    flags = [f"--config.{field}={value}" for field, value in fields.items()]
    cli.main(
        ["train", f"--config={DATA.parent.parent}/configs/hmr.py:h36m", "--workdir=run", *flags]
    )
    assert [entry["step"] for entry in logged(folder / "run")] == [2, 3]
