"""Every method's starter and every ablation takes real steps, shrunk."""

import json

import cv2
import jax
import numpy as np
import pytest

pytest.importorskip("orbax.checkpoint")

import hmr_jax
from hmr_core.example import stack
from hmr_jax import cli, config, model_files, stages, training
from hmr_jax.model import Model
from input_pipeline.augmentation import Augmentation, augment
from smpl_jax import InputError
from tests.support import ROOT, logged

DANET = {"model.window_size": 4, "model.stream_width": 8, "model.joint_level": (8, 1, 2)}
DANET |= {"model.heatmap_blocks": 0, "stages.warmup.steps": 0}
EXTRACTOR = {"model.describer": 16, "stages.lift.steps": 0}
DCGNET = EXTRACTOR | {"stages.extractor.steps": 0, "stages.completion.steps": 0}
DCGNET |= {"model.refiner.level": 2, "model.refiner.width": 16}
SHRUNK = {"danet": DANET, "hmr": EXTRACTOR, "cmr": EXTRACTOR, "dcgnet": DCGNET}


def load(spec, **fields):
    fields = {"model.image_size": 32, "batch_size": 8, "log_every": 1} | fields
    fields = SHRUNK[spec.partition(".")[0]] | {"stages.main.steps": 6} | fields
    return config.load(f"{ROOT}/configs/{spec}", [f"--config.{k}={v}" for k, v in fields.items()])


def train(spec, workdir, people, **fields):
    """On one batch, over and over."""
    settings, rng = load(spec, **fields).to_dict(), np.random.default_rng(0)
    model = Model(settings)
    batch = stack([augment(person, Augmentation(), rng, *model.sizes) for person in people])
    training.train(settings, model, workdir, lambda _, steps: [batch] * len(steps), batch.image)
    return model_files.read(workdir)[1]["params"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [f"danet.py:{x}" for x in "features segmentation fixed_scale+fixed_rotation direct".split()]
    + ["cmr.py", "dcgnet.py:u", "dcgnet.py:cmr+a"],
)
def test_the_loss_falls(spec, tmp_path, people):
    train(spec, tmp_path, people, **{"stages.main.learning_rate": 1e-3})
    first, *_, last = logged(tmp_path)
    assert last["loss"] < first["loss"]


@pytest.mark.slow
def test_true_maps_teach_the_windows_sizes(tmp_path, people):
    from danet_jax.joint_tables import ALPHA_BETA

    fields = {"stages.windows.steps": 4, "stages.main.steps": 0}
    params = train("danet.py:learn_windows+unrefined", tmp_path, people, **fields)
    assert np.mean(np.abs(params["windows"] - ALPHA_BETA) > 1e-4) > 0.5


@pytest.mark.slow
def test_dcgnet_borrows_an_extractor_then_predicts_and_is_drawn(tmp_path, people):
    first = train("hmr.py", tmp_path / "hmr", people)
    fields = {"start_from": tmp_path / "hmr", "stages.completion.steps": 2}
    second = train("dcgnet.py", tmp_path / "run", people, **fields)
    assert second.pop("refiner")["adjacency2"].any()
    assert jax.tree.all(jax.tree.map(np.array_equal, first, second))
    assert logged(tmp_path / "run")[0]["holes_by_neighbours"] > 0.01

    found = hmr_jax.load(tmp_path / "run").predict(people[0].image, whole_image=True)
    assert found.pose.shape == (1, 24, 3) and np.isfinite(found.vertices).all()
    cli.main(["adjacency", str(tmp_path / "run"), f"--out={tmp_path}/a.png"])
    assert cv2.imread(str(tmp_path / "a.png")).std() > 10
    with pytest.raises(SystemExit, match="learns no adjacency"):
        cli.main(["adjacency", str(tmp_path / "hmr"), f"--out={tmp_path}/b.png"])
    with pytest.raises(InputError, match="another network"):
        train("dcgnet.py", tmp_path / "other", people, **fields | {"model.width": 8})


@pytest.mark.parametrize(
    ("preset", "field", "value"),
    [
        ("danet.py:h36m+global", "model.local_levels", ()),
        ("danet.py:h36m+features", "model.stream_weights", "timm/resnet50.a1_in1k"),
        ("danet.py:h36m+fixed_scale", "model.fixed_scale", 0.3),
        ("danet.py:h36m+fixed_rotation", "model.refinement", "none"),
        ("danet.py:h36m+learn_windows", "max_steps", 71_000),
        ("dcgnet.py:h36m", "model.refiner.masked", 200),
        ("dcgnet.py:h36m_cmr+mask50", "model.refiner.masked", 50),
        ("dcgnet.py:h36m_cmr+mask0", "stages.completion.steps", 0),
        ("dcgnet.py:h36m+u", "model.refiner.learned_adjacency", False),
    ],
)
def test_ablations_change_the_papers_recipes(preset, field, value):
    loaded = config.load(f"{ROOT}/configs/{preset}")
    assert loaded[field] == value and loaded.model.image_size == 224
    assert all("generated" not in stage.data for stage in stages.plan(loaded.to_dict()))


def write_run(folder, seed, mpjpe, protocol="generated", method="dcgnet"):
    folder.mkdir()
    (folder / "config.json").write_text(
        json.dumps({"format_version": 1, "seed": seed, "method": method})
    )
    report = {"protocol": protocol, "samples": 9, "regressor": "", "step": 5}
    (folder / "report.json").write_text(json.dumps(report | {"metrics": {"mpjpe": mpjpe}}))
    return str(folder)


def test_runs_that_differ_only_in_seed_share_a_row(tmp_path, capsys):
    runs = [write_run(tmp_path / f"one_seed{n}", n, 90 + 10 * n) for n in range(3)]
    cli.main(["compare", *runs, write_run(tmp_path / "[b]two", 0, 70, method="hmr")])
    rows = [line.replace(" ", "") for line in capsys.readouterr().out.splitlines()]
    assert {"|one|3|100.0±10.0|", "|[b]two|1|70.0|"} <= set(rows)
    with pytest.raises(SystemExit, match="not scored on the same protocol"):
        cli.main(["compare", runs[0], write_run(tmp_path / "other", 0, 1, protocol="lsp")])
