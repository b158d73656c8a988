"""What can befall a run, each on the real command."""

import shutil
import socket
import time

import numpy as np
import pytest

from tests.support import ROOT, finish, logged, report, start, write_lsp

pytest.importorskip("tensorflow_datasets")
pytestmark = pytest.mark.slow

TINY = {"model.image_size": 32, "model.describer": 16, "model.width": 16, "model.dropout": 0.2}
TINY |= {"data.generated.count": 24, "data.generated.held_out": 11, "data.generated.size": 48}
TINY |= {"stages.lift.steps": 2, "stages.lift.batch_size": 8, "stages.main.steps": 4}
TINY |= {"stages.main.learning_rate": 1e-4, "batch_size": 8, "log_every": 1, "checkpoint_every": 4}

# Each runs before the command, in its process.
KILL = """
import os, pathlib, signal
rename = pathlib.Path.rename
def fatal(self, target):
    if target.name == "{step}":
        {after} and rename(self, target)
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(self, target)
pathlib.Path.rename = fatal
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"


def begin(workdir, *words, before="", devices=1, **fields):
    script = ["-c", f"{before}\nfrom hmr_jax.cli import main; main()", "train"]
    words += (f"--config={ROOT}/configs/hmr.py", f"--workdir={workdir}")
    flags = [f"--config.{field}={value}" for field, value in (TINY | fields).items()]
    return start(workdir.parent, script, *words, *flags, devices=devices)


def losses(workdir):
    return [entry["loss"] for entry in logged(workdir)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    finish(begin(workdir := tmp_path_factory.mktemp("faults") / "whole"))
    return workdir


@pytest.fixture(scope="module")
def four(whole):
    finish(begin(workdir := whole.with_name("four"), devices=4))
    return workdir


def copy_until(step, source, workdir):
    shutil.copytree(source, workdir)
    for path in (workdir / "checkpoints").iterdir():
        if int(path.name) > step:
            shutil.rmtree(path)
    return workdir


def test_sigkill_at_a_stages_end_and_in_a_save_changes_nothing(whole, tmp_path):
    run = tmp_path / "run"
    finish(begin(run, before=KILL.format(step=2, after=True)), fails=True)
    assert "from step 2" in finish(begin(run, before=KILL.format(step=6, after=False)), fails=True)
    assert (run / "checkpoints/incomplete/6").is_dir()
    assert "from step 4" in finish(begin(run))
    assert logged(run) == logged(whole) and report(run) == report(whole)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(whole, tmp_path):
    run = copy_until(6, whole, tmp_path / "run")
    largest = max((run / "checkpoints/6").rglob("*"), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)
    output = finish(begin(run))
    assert "checkpoints/6 is damaged" in output and "from step 4" in output
    assert logged(run) == logged(whole) and (run / "checkpoints/6.damaged").is_dir()


def test_a_full_disk_loses_nothing_that_was_saved(whole, tmp_path):
    run = copy_until(4, whole, tmp_path / "run")
    output = finish(begin(run, before=FULL_DISK), fails=True)
    assert "Step 6 cannot be saved" in output and "step 4 is kept" in output
    finish(begin(run))
    assert logged(run) == logged(whole)


def test_a_run_resumes_on_another_number_of_devices(whole, four, tmp_path):
    for source, devices in ((whole, 4), (four, 1)):
        finish(begin(run := copy_until(4, source, tmp_path / source.name), devices=devices))
        np.testing.assert_allclose(losses(run), losses(whole), rtol=1e-3)


def test_a_dataset_may_move_but_not_be_swapped(tmp_path):
    for name, count in (("first", 12), ("other", 17)):
        write_lsp(tmp_path / name / "download", count)
        words = ("data", "prepare", "lsp", f"{name}/download", f"--out={name}/lsp")
        finish(start(tmp_path, ["-m", "hmr_jax"], *words))
    fields = {"stages.lift.steps": 0, "stages.main.data": "lsp", "max_steps": 1}
    finish(begin(run := tmp_path / "run", **fields, **{"data.root": "first"}))
    output = finish(begin(run, **fields, **{"data.root": "other"}), fails=True)
    assert "the dataset lsp was 9 examples" in output
    (tmp_path / "first").rename(tmp_path / "moved")
    assert "has finished" in finish(begin(run, **fields, **{"data.root": "moved"}))


def on_two_hosts(workdir, **fields):
    with socket.create_server(("127.0.0.1", 0)) as free:
        words = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--hosts=2"]
    return [begin(workdir, *words, f"--host={n}", devices=2, **fields) for n in range(2)]


def test_two_hosts_match_one_and_resume_after_one_is_killed(four, tmp_path):
    run = tmp_path / "run"
    both = on_two_hosts(run, max_steps=10**6)
    while all(x.poll() is None for x in both) and not (run / "checkpoints/4").exists():
        time.sleep(0.01)
    both[1].kill()
    for process in both:
        process.wait(timeout=200)
    last = max(int(path.name) for path in (run / "checkpoints").glob("[0-9]*"))
    outputs = [finish(process) for process in on_two_hosts(run, max_steps=last + 2)]
    assert all(f"from step {last}" in output for output in outputs)
    assert [entry["step"] for entry in logged(run)] == list(range(1, last + 3))
    np.testing.assert_allclose(losses(run)[:6], losses(four), rtol=1e-3)

    alone = shutil.copytree(run, tmp_path / "alone")
    finish(start(tmp_path, [ROOT / "eval.py"], "--workdir=alone"))
    ours, theirs = (np.load(folder / "errors.npz") for folder in (run, alone))
    np.testing.assert_allclose(ours["mpjpe"], theirs["mpjpe"], rtol=1e-4)


def test_pieces_and_rematerialising_save_memory_and_keep_the_gradient(people):
    import jax

    from hmr_core.example import stack
    from hmr_jax import config, devices, stages, train_step
    from hmr_jax.model import Model

    def first_step(stage_name, **fields):
        flags = [f"--config.{field}={value}" for field, value in (TINY | fields).items()]
        settings = config.load(f"{ROOT}/configs/hmr.py", flags).to_dict()
        model, stage = Model(settings), {x.name: x for x in stages.plan(settings)}[stage_name]
        state = devices.replicate(train_step.begin_stage(stage, model.initialize(0), 0))
        inputs = (state, devices.shard(stack(people)), model.constants)
        step = train_step.make_step(model, stage).lower(*inputs).compile()
        return jax.device_get(step(*inputs)[1]), step.memory_analysis().temp_size_in_bytes

    # The first stage has no batch norm, which would see only a piece at a time.
    for name, fields in (("lift", {"accumulate": 4}), ("main", {"rematerialize": True})):
        (plain, more), (lean, less) = first_step(name), first_step(name, **fields)
        assert lean["gradient_norm"] == pytest.approx(plain["gradient_norm"], rel=1e-3)
        assert lean["loss"] == pytest.approx(plain["loss"], rel=1e-5) and less < more
