"""The commands that make the shipped weights, on a tiny trunk and a miniature of LSP."""

import chex
import cv2
import numpy as np
import pytest
import scipy.io

import hmr_jax
from hmr_jax import model_files
from smpl_jax import joints
from tests.support import ROOT, finish, logged, report, start, write_tiny_trunk
from tests.test_motion import write_clip

pytest.importorskip("tensorflow_datasets")
pytestmark = pytest.mark.slow

STAGES = ("warmup", "lift", "maps", "relift", "main", "everyday")
TINY = {
    "model.trunk": "dinov2_tiny",
    "model.trunk_weights": "trunk.safetensors",
    "model.image_size": 56,
    "stages.warmup.image_size": 42,
    "model.window_size": 4,
    "model.lifter": 32,
    "data.generated.count": 24,
    "data.generated.held_out": 11,
    "data.generated.size": 48,
    "batch_size": 8,
    "log_every": 1,
    **{f"stages.{name}.steps": 2 for name in STAGES},
    **{f"stages.{name}.data": "generated=1,lsp_fitted=1" for name in ("warmup", "lift", "maps")},
    **{f"stages.{name}.data": "motion=1,lsp_refitted=1" for name in STAGES[3:]},
}
TRAIN = [f"--config={ROOT}/configs/danet.py:photos"]
TRAIN += [f"--config.{field}={value}" for field, value in TINY.items()]


def command(folder, *words):
    return finish(start(folder, ["-m", "hmr_jax"], *words))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, people):
    """Photos of known people with LSP's labels, hints for all but the last, and both rounds."""
    folder = tmp_path_factory.mktemp("photos")
    write_tiny_trunk(folder / "trunk.safetensors")
    (folder / "lsp/images").mkdir(parents=True)
    names = [f"im{row + 1:04}.jpg" for row in range(len(people))]
    for name, person in zip(names, people, strict=True):
        cv2.imwrite(str(folder / "lsp/images" / name), person.image[..., ::-1])
    pixels = np.stack([(person.keypoints_2d + 1) * len(person.image) / 2 for person in people])
    labels = np.pad(pixels[:, :14], ((0, 0), (0, 0), (0, 1)))
    scipy.io.savemat(folder / "lsp/joints.mat", {"joints": labels.T})
    np.savez(
        folder / "hints.npz",
        names=names[:-1],
        keypoint_names=joints.KEYPOINTS,
        keypoints_2d=pixels[:-1],
        keypoints_3d=[person.keypoints_3d for person in people[:-1]],
    )

    fit = ["data", "fit", "data/lsp", "--hints=hints.npz"]
    command(folder, "data", "prepare", "lsp", "lsp", "--out=data/lsp")
    command(folder, *fit, "--out=data/lsp_fitted")
    command(folder, "train", *TRAIN, "--workdir=run", "--config.max_steps=6")
    command(folder, *fit, "--model=run", "--out=data/lsp_refitted")
    drawing = [
        write_clip(folder / "a.bvh", np.random.default_rng(0).normal(0, 20, (5, 48))),
        "--out=data/motion",
        "--size=48",
    ]
    finish(start(folder, ["-m", "tools.draw_motion"], *drawing))
    command(folder, "train", *TRAIN, "--workdir=run")
    return folder


def test_fitted_photos_get_the_uvi_maps_of_their_people(folder, people, body):
    from input_pipeline import datasets, stream

    split = datasets.Dataset(folder / "data/lsp_fitted").split("train", body)
    (batch,) = stream.evaluation_batches(split, 8, (48, 48))
    assert batch.has_uvi.tolist() == batch.has_body.tolist() == [True] * 5 + [False]
    true = np.stack([people[row].uvi[2::4, 2::4, 2] for row in (1, 2, 3, 4, 6)]) > 0
    ours = batch.uvi[:5, ..., 2] > 0
    assert np.sum(ours & true) > 0.7 * np.sum(ours | true)
    assert (folder / "data/lsp_fitted/fits.png").is_file()


def test_every_stage_trains_and_the_report_is_alone_and_refined(folder):
    stages = [entry["stage"] for entry in logged(folder / "run")]
    assert stages == np.repeat(STAGES, 2).tolist()
    assert report(folder / "run").keys() >= {"metrics", "refined", "mean_pose"}


def test_an_exported_file_predicts_as_its_run_does(folder, people, monkeypatch):
    monkeypatch.chdir(folder)
    command(folder, "export", "--workdir=run", "--out=tiny.safetensors")
    assert model_files.read("tiny.safetensors")[1].keys() == {"params", "batch_stats"}
    run, file = (
        hmr_jax.load(model, refine=False).predict(people[0].image, whole_image=True)
        for model in ("run", "tiny.safetensors")
    )
    np.testing.assert_allclose(file.pose, run.pose, atol=0.01)


def test_a_run_goes_on_from_another_but_only_with_the_same_network(folder):
    words = [*TRAIN, "--config.start_from=run", "--config.max_steps=1", "--config.refine=False"]
    words += ["--config.stages.warmup.learning_rate=0.0"]
    command(folder, "train", *words, "--workdir=tuned")
    before, after = (model_files.read(folder / name)[1]["params"] for name in ("run", "tuned"))
    chex.assert_trees_all_equal(before, after)
    words += ["--config.model.lifter=16", "--workdir=other"]
    assert "another network" in finish(start(folder, ["-m", "hmr_jax"], "train", *words), True)


def test_dcgnet_keeps_what_it_borrows_from_danet(folder):
    fields = {k: v for k, v in TINY.items() if not k.startswith(("stages", "model.w", "model.l"))}
    fields |= {"start_from": "run", "model.describer": 32, "model.width": 16}
    fields |= {"model.refiner.level": 2, "model.refiner.width": 16, "stages.lift.batch_size": 8}
    fields |= {"stages.completion.steps": 0, "stages.rehearsal.steps": 0}
    for name in ("lift", "main"):
        fields |= {f"stages.{name}.steps": 1, f"stages.{name}.data": "motion=1,lsp_refitted=1"}
    flags = [f"--config.{field}={value}" for field, value in fields.items()]
    command(folder, "train", f"--config={ROOT}/configs/dcgnet.py:photos", "--workdir=graph", *flags)
    danet, dcgnet = (model_files.read(folder / name)[1]["params"] for name in ("run", "graph"))
    chex.assert_trees_all_equal(danet["uvi"]["features"], dcgnet["encoder"]["features"])
    chex.assert_trees_all_equal(danet["lifter"]["block3"], dcgnet["describer"]["block3"])
    assert report(folder / "graph").keys() >= {"extractor", "metrics", "refined"}


def test_packed_datasets_train_to_the_same_losses_without_tensorflow(folder):
    finish(start(folder, ["-m", "tools.pack_dataset"], "data/lsp_fitted", "data/lsp_fitted.npz"))
    words = [*TRAIN, "--workdir=plain", "--config.max_steps=6"]
    finish(start(folder, ["-m", "tools.train_in_memory"], *words))
    plain, streamed = ([x["loss"] for x in logged(folder / name)] for name in ("plain", "run"))
    np.testing.assert_allclose(plain, streamed[:6], rtol=1e-4)
