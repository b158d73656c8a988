"""The real commands, on a network that is tiny but has every part."""

import json
import shutil
import signal
import time

import cv2
import numpy as np
import pytest

from tests.support import DATA, ROOT, finish, logged, report, start, write_lsp

pytest.importorskip("tensorflow_datasets")

TINY = {
    "model.image_size": 32,
    "model.window_size": 4,
    "model.joint_hint": 16,
    "model.joint_level": (8, 1, 2),
    "data.generated.count": 24,
    "data.generated.held_out": 11,
    "data.generated.size": 48,
    "data.mix": "generated=3,lspet=1",
    "stages.warmup.steps": 2,
    "stages.main.steps": 4,
    "stages.warmup.learning_rate": 1e-4,
    "stages.main.learning_rate": 1e-4,
    "batch_size": 8,
    "log_every": 1,
    "checkpoint_every": 3,
}


def start_training(folder, workdir, devices=1, script=(ROOT / "train.py",), **fields):
    flags = [f"--config.{field}={value}" for field, value in (TINY | fields).items()]
    words = [f"--config={ROOT}/configs/danet.py", f"--workdir={workdir}", *flags]
    return start(folder, script, *words, devices=devices)


def train(folder, workdir, fails=False, **options):
    return finish(start_training(folder, workdir, **options), fails)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    for name in ("lsp", "lspet"):
        write_lsp(folder / name, 12, extended=name == "lspet")
        finish(
            start(folder, ["-m", "hmr_jax"], "data", "prepare", name, name, "--out", f"data/{name}")
        )
    return folder


@pytest.fixture(scope="module")
def run(folder):
    (folder / "output.txt").write_text(train(folder, "whole"))
    return folder / "whole"


def test_a_run_goes_through_both_stages_and_reports(folder, run):
    lines = (folder / "output.txt").read_text().splitlines()
    assert "starter" in lines[0] and "danet.py:h36m" in lines[0]
    assert any("mpjpe" in line for line in lines)
    steps = logged(run)
    assert [entry["step"] for entry in steps] == [1, 2, 3, 4, 5, 6]
    assert ["pose" in entry for entry in steps] == [False] * 2 + [True] * 4
    result = report(run)
    assert (result["protocol"], result["samples"]) == ("generated", 11)
    names = {"mpjpe", "pa_mpjpe", "pve", "pck_3d", "auc", "pck_2d"}
    assert result["metrics"].keys() == result["mean_pose"].keys() == names
    assert cv2.imread(str(run / "predictions.png")).std() > 20
    assert next(run.glob("events.out.tfevents.*")).read_bytes().count(b"\x89PNG") == 2


def test_the_warm_up_trains_only_the_first_stage_and_then_everything_learns(run):
    import jax
    import orbax.checkpoint as ocp

    warm, last = (
        ocp.PyTreeCheckpointer().restore(run / f"checkpoints/{n}")["variables"] for n in (2, 6)
    )
    assert warm["params"]["uvi"]["global_bias"].any()
    assert not warm["params"]["regressor"]["camera"]["bias"].any()
    changed = jax.tree.map(lambda a, b: (a != b).any(), warm, last)
    assert [path for path, moved in jax.tree.leaves_with_path(changed) if not moved] == []


def test_resuming_logs_exactly_what_an_undisturbed_run_does(folder, run):
    train(folder, "resumed", max_steps=4)
    with (folder / "resumed/metrics.jsonl").open("a") as file:  # As a crash would leave it.
        file.write('{"step": 5, "loss": 1}\n{"step": 6, "lo')
    assert "from step 4" in train(folder, "resumed")
    assert logged(folder / "resumed") == logged(run)
    assert report(folder / "resumed") == report(run)


def test_resuming_with_another_config_is_refused(folder, run):
    assert "seed was 0 and is now 1" in train(folder, "whole", fails=True, seed=1)


@pytest.mark.slow
def test_four_devices_give_the_losses_of_one(folder, run):
    train(folder, "four", devices=4)
    four, one = ([entry["loss"] for entry in logged(path)] for path in (folder / "four", run))
    np.testing.assert_allclose(four, one, rtol=1e-3)
    for part in ("metrics", "mean_pose"):
        assert report(folder / "four")[part]["mpjpe"] == pytest.approx(
            report(run)[part]["mpjpe"], 1e-3
        )


def test_eval_scores_photos_from_any_folder(folder, run, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    words = ["--workdir=run", f"--data={folder}/data/lsp", "--report=out/lsp.json"]
    finish(start(tmp_path, [ROOT / "eval.py"], *words))
    result = json.loads((tmp_path / "out/lsp.json").read_text())
    assert result == report(tmp_path / "run")
    assert (result["protocol"], result["samples"]) == ("lsp_validation", 3)
    assert list(result["metrics"]) == ["pck_2d"]


@pytest.mark.slow
def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(folder, run):
    output = train(
        folder,
        "diverged",
        fails=True,
        **{"stages.warmup.steps": 9, "stages.warmup.learning_rate": 1e30, "checkpoint_every": 1},
    )
    assert "not finite at step 2. The checkpoint of step 1 is kept" in output
    assert [path.name for path in (folder / "diverged/checkpoints").iterdir()] == ["1"]
    assert [entry["step"] for entry in logged(folder / "diverged")] == [1]


@pytest.mark.slow
def test_sigterm_saves_first_and_a_second_trainer_is_refused(folder, run):
    shutil.copytree(run, workdir := folder / "stopped")
    process = start_training(folder, "stopped", max_steps=10**6, checkpoint_every=10**6)
    try:
        while process.poll() is None and (workdir / "metrics.jsonl").read_text().count("\n") < 8:
            time.sleep(0.2)
        assert "Another process" in train(folder, "stopped", fails=True)
    finally:
        process.send_signal(signal.SIGTERM)
    output, last = finish(process, fails=True), logged(workdir)[-1]["step"]
    assert f"Saved step {last}" in output
    assert (workdir / "checkpoints" / str(last)).is_dir()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_sise": 4}, "Did you mean batch_size"),
        ({"batch_size": 6, "devices": 4}, "6 does not divide between 4 devices"),
        ({"data.mix": "generated=1,lost/lsp=1"}, "lost/lsp is missing"),
    ],
)
def test_a_mistake_stops_before_anything_is_written(folder, options, message):
    assert message in train(folder, "mistaken", fails=True, **options)
    assert not (folder / "mistaken").exists()


def test_the_papers_preset_never_falls_back_to_generated_people(tmp_path):
    process = start(tmp_path, [ROOT / "train.py"], f"--config={ROOT}/configs/danet.py:h36m")
    assert "data/h36m is missing" in finish(process, fails=True)


@pytest.mark.slow
def test_an_smpl_file_is_one_flag_away(folder):
    train(folder, "smpl", body=DATA / "protocol2_300_betas.pkl", **{"stages.warmup.steps": 0})
    assert logged(folder / "smpl")[-1]["vertices"] > 0
    assert np.isfinite(list(report(folder / "smpl")["metrics"].values())).all()


def test_the_trainer_runs_on_any_iterator_without_tensorflow(folder, run):
    block = (
        "import sys; sys.modules['tensorflow'] = None; from tools.train_in_memory import *; main()"
    )
    finish(
        start_training(
            folder, "plain", script=["-c", block], max_steps=2, **{"data.mix": "generated"}
        )
    )
    assert [entry["step"] for entry in logged(folder / "plain")] == [1, 2]


@pytest.mark.slow
def test_bfloat16_follows_float32(folder, run):
    train(folder, "half", precision="bfloat16")
    half, full = ([entry["loss"] for entry in logged(path)] for path in (folder / "half", run))
    assert half != full
    np.testing.assert_allclose(half, full, rtol=0.02)


def train_full_size(folder, method, fields):
    fields |= {"model.trunk_weights": "", "protocol": "generated", "stages.main.data": "generated"}
    fields |= {"data.generated.count": 2, "data.generated.held_out": 2}
    fields |= {"batch_size": 2, "max_steps": 3, "log_every": 1}
    flags = [f"--config.{field}={value}" for field, value in fields.items()]
    finish(start(folder, [ROOT / "train.py"], f"--config={ROOT}/configs/{method}.py:h36m", *flags))
    return logged(folder / f"runs/{method}_h36m")


@pytest.mark.slow
def test_the_full_size_danet_takes_training_steps(tmp_path):
    fields = {"model.stream_weights": "", "stages.warmup.steps": 0}
    first, _, last = train_full_size(tmp_path, "danet", fields)
    assert last["part"] < first["part"] and last["pose"] > 0


@pytest.mark.slow
def test_the_full_size_dcgnet_takes_training_steps(tmp_path):
    fields = {"stages.extractor.steps": 0, "stages.completion.steps": 0}
    steps = train_full_size(tmp_path, "dcgnet", fields)
    assert [entry["stage"] for entry in steps] == ["main"] * 3
    assert all(entry["refined_vertices"] > 0 and entry["gradient_norm"] > 0 for entry in steps)
