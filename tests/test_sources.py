"""Every download's reader, on miniatures in the real formats."""

import json
import shutil

import cv2
import numpy as np
import pytest

pytest.importorskip("tensorflow_datasets")

import smpl_jax
from hmr_core.example import Example
from hmr_core.losses import true_mesh
from hmr_jax import cli
from hmr_jax.model import load_body
from input_pipeline import datasets, stream
from input_pipeline.augmentation import View, reframe
from smpl_jax import InputError, companions
from tests import formats, staging
from tests import miniatures as mini
from tests.support import ROOT, finish, logged, report, start

SIZE = 128
# For each: the dataset, its writer, and how many of the first training samples have given bodies.
LAYOUTS = {
    "h36m": ("h36m", lambda x, studio, _: mini.write_h36m(x, studio, mosh=True), 3),
    "h36m_fetch": ("h36m", lambda x, studio, _: mini.write_h36m(x, studio, fetched=True), 0),
    "h36m_json": ("h36m", lambda x, studio, _: mini.write_h36m_json(x, studio), 2),
    "up3d": ("up3d", lambda x, studio, _: mini.write_up3d(x, studio), 3),
    "mpi_inf_3dhp": ("mpi_inf_3dhp", lambda x, studio, _: mini.write_mpi_inf_3dhp(x, studio), 0),
    "3dpw": ("3dpw", lambda x, _, models: mini.write_3dpw(x, models), 0),
    "coco": ("coco", lambda x, studio, _: mini.write_coco(x, studio), None),
    "mpii": ("mpii", lambda x, studio, _: mini.write_mpii(x, studio, official=True), None),
    "mpii_h5": ("mpii", lambda x, studio, _: mini.write_mpii(x, studio, official=False), None),
    "spin/train.npz": ("spin_npz", lambda x, studio, _: mini.write_spin(x, studio), 2),
    "spin/valid_p2.npz": ("spin_npz", lambda x, studio, _: mini.write_spin(x, studio), 0),
}


def command(*words):
    cli.main(list(map(str, words)))


class Library:
    """Writes and converts each miniature once."""

    def __init__(self, folder):
        self.folder, self.model = folder, staging.write_smpl(folder / "smpl")
        self.studio, self.body, self._shots = staging.Studio(self.model), load_body(self.model), {}

    def prepared(self, layout):
        (name, write, _), source, out = (
            LAYOUTS[layout],
            self.folder / layout,
            self.folder / "data" / layout,
        )
        if layout not in self._shots:
            shots = write(source, self.studio, self.model.parent)
            command("data", "prepare", name, source, "--out", out, "--body", self.model)
            self._shots[layout] = shots
        return out, self._shots[layout]

    def batch(self, layout, split):
        records = datasets.Dataset(self.prepared(layout)[0]).split(split, self.body)
        return next(stream.evaluation_batches(records, 64, (SIZE, SIZE)))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("downloads"))


def centred(points):
    return points - points.mean(axis=-2, keepdims=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_known_joints_come_back_on_their_pictures(library, layout):
    (out, expected), given = library.prepared(layout), LAYOUTS[layout][2]
    assert datasets.Dataset(out).sizes == {split: len(shots) for split, shots in expected.items()}
    for split, shots in expected.items():
        batch = library.batch(layout, split)
        assert batch.has_keypoints_2d[:, :12].all()
        pixels = batch.box[:, None, :2] + (batch.keypoints_2d + 1) / 2 * batch.box[:, None, 2:]
        true = np.array([staging.pick(shot.pixels, staging.J24) for shot in shots])
        np.testing.assert_allclose(
            pixels[batch.has_keypoints_2d], true[batch.has_keypoints_2d], atol=0.01
        )
        x, y = ((batch.keypoints_2d[:, 6] + 1) * SIZE / 2).astype(int).T
        assert batch.image[np.arange(len(x)), y, x].min() > 200
        if given is None:
            assert not batch.has_keypoints_3d.any() and not batch.has_body.any()
        elif layout != "up3d":  # Its joints are the skeleton's, and not regressed.
            rows = [staging.J24.index(name) for name in staging.RIGHT_FIRST]
            assert batch.has_keypoints_3d[:, rows].all()
            true = np.array([shot.joints for shot in shots])
            np.testing.assert_allclose(
                centred(batch.keypoints_3d[:, rows]), centred(true), atol=1e-4
            )


@pytest.mark.parametrize(
    "layout", [x for x in LAYOUTS if LAYOUTS[x][2] is not None and "valid" not in x]
)
def test_training_samples_get_bodies_whose_maps_cover_their_people(library, layout):
    batch, shots = library.batch(layout, "train"), library.prepared(layout)[1]["train"]
    assert batch.has_body.all() and batch.has_uvi.all()
    meshes = true_mesh(batch, library.body)
    for row, shot in enumerate(shots):
        is_given = row < LAYOUTS[layout][2]
        misses = np.linalg.norm(centred(meshes.vertices[row]) - centred(shot.vertices), axis=-1)
        assert misses.mean() < (1e-4 if is_given else 0.06)
        corners = (staging.project(shot.vertices) - batch.box[row, :2]) / batch.box[
            row, 2:
        ] * SIZE - 0.5
        true = np.zeros((SIZE, SIZE), np.uint8)
        for face in np.round(16 * corners).astype(np.int32)[np.asarray(library.body.faces)]:
            cv2.fillConvexPoly(true, face, 1, shift=4)
        ours = batch.uvi[row, ..., 2] > 0
        assert np.sum(ours & true) > (0.97 if is_given else 0.8) * ours.sum() > 0.55 * true.sum()
        weak = batch.camera[row, 0] * (meshes.keypoints[row, :12, :2] + batch.camera[row, 1:])
        assert np.abs(weak - batch.keypoints_2d[row, :12]).mean() < 0.04


def test_human36m_crops_by_its_masks_and_reports_known_faults(library, tmp_path, capsys):
    np.testing.assert_allclose(library.batch("h36m", "train").box[0], [45, 20, 220, 220], atol=1e-3)
    command("data", "prepare", "h36m", library.folder / "h36m", "--out", tmp_path, "--skip-damaged")
    output = capsys.readouterr().out
    assert all(
        x in output for x in ("out S9/Greeting", "S11/Directions.54138969", "lacks S5", "neutrMosh")
    )
    dataset = datasets.Dataset(tmp_path)
    assert dataset.sizes == {"train": 3, "test_frontal": 3}
    assert (
        datasets.names(dataset.split("train", smpl_jax.load()))[1]
        == "Photo/S1/TakingPhoto 1.55011271/5"
    )
    dataset.split("test_frontal", library.body)  # It has only joints, so any body will do.
    with pytest.raises(InputError, match="another body"):
        dataset.split("train", library.body)


@pytest.mark.parametrize(
    ("layout", "protocol", "splits", "groups"),
    [
        ("h36m", "h36m_p1", ("test_frontal", "test_other"), {"Greeting": 6, "WalkDog": 3}),
        ("h36m_fetch", "h36m_p2", ("test_frontal",), {"Greeting": 3, "WalkDog": 3}),
        ("h36m_json", "h36m_p2", ("test_frontal",), {"Photo": 3}),
        ("mpi_inf_3dhp", "mpi_inf_3dhp", ("test",), {"TS3": 3}),
        ("3dpw", "3dpw", ("test",), {"test_walk_00": 2}),
        ("spin/valid_p2.npz", "h36m_p2", ("test",), {}),
    ],
)
def test_true_meshes_score_zero(library, tmp_path, layout, protocol, splits, groups):
    out, expected = library.prepared(layout)
    vertices = np.array([shot.vertices for split in splits for shot in expected[split]])
    flags = ["--data", out, "--protocol", protocol, "--body", library.model]
    for scale, most in ((1, 0.05), (1.1, 100)):
        np.savez(tmp_path / "p.npz", vertices=scale * vertices)
        command("score", tmp_path / "p.npz", *flags, "--report", tmp_path / "report.json")
        result = report(tmp_path)
        assert (
            most / 4 - 0.02 < result["metrics"]["mpjpe"] < most
            and result["metrics"]["pa_mpjpe"] < 0.05
        )
    assert (result["root"], result["regressor"]) == (["pelvis"], "Human3.6M's")
    assert f"not {len(vertices)}" in result["warnings"][0]
    by_group = result.get("by_action") or result.get("by_sequence", {})
    assert {name: scores["samples"] for name, scores in by_group.items()} == groups


def test_up3d_is_scored_by_subset_from_rows_in_any_order(library, tmp_path):
    out, expected = library.prepared("up3d")
    shots, names = expected["test"][::-1], ["mpii/00006", "lsp/00005", "mpii/00004"]
    vertices = np.array([shot.vertices - shot.shift for shot in shots])
    vertices[1, :689, 0] += 0.1
    keypoints = [smpl_jax.forward(library.body, x.pose, x.betas).keypoints for x in shots]
    file = {
        "vertices": vertices,
        "keypoints_3d": keypoints,
        "keypoint_names": library.body.keypoint_names,
    }
    flags = ["--data", out, "--body", library.model, "--report", tmp_path / "report.json"]
    np.savez(tmp_path / "p.npz", names=names, **file)
    command("score", tmp_path / "p.npz", *flags)
    errors = {name: scores["pve"] for name, scores in report(tmp_path)["by_subset"].items()}
    assert errors == pytest.approx({"lsp": 10, "mpii": 0}, abs=0.01)
    np.savez(tmp_path / "p.npz", **file | {"keypoints_3d": 1000 * np.array(keypoints)})
    with pytest.raises(SystemExit, match="millimetres"):
        command("score", tmp_path / "p.npz", *flags)


@pytest.mark.parametrize(
    ("layout", "file", "fate"),
    [
        ("h36m", "S1/Videos/TakingPhoto 1.55011271.mp4", "missing"),
        ("h36m", "S1/Videos/TakingPhoto 1.55011271.mp4", "cut off"),
        ("h36m", "S9/MyPoseFeatures/D2_Positions/Greeting.54138969.cdf", "missing"),
        ("h36m", "S9/MyPoseFeatures/D3_Positions_mono/Greeting.54138969.cdf", "cut off"),
        ("h36m", "S1/MySegmentsMat/ground_truth_bb/TakingPhoto 1.55011271.mat", "cut off"),
        ("h36m_json", "annotations/Human36M_subject5_camera.json", "missing"),
        ("h36m_json", "annotations/Human36M_subject5_joint_3d.json", "cut off"),
        ("up3d", "up-3d/00001_body.pkl", "cut off"),
        ("mpi_inf_3dhp", "S2/Seq1/annot.mat", "cut off"),
        ("3dpw", "sequenceFiles/test/test_walk_00.pkl", "cut off"),
        ("coco", "val2014/0.jpg", "missing"),
        ("mpii_h5", "train.h5", "cut off"),
    ],
)
def test_a_missing_or_cut_off_file_is_named(library, tmp_path, layout, file, fate):
    library.prepared(layout)
    path = shutil.copytree(library.folder / layout, tmp_path / "copy") / file
    if fate == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    words = [
        LAYOUTS[layout][0],
        tmp_path / "copy",
        "--out",
        tmp_path / "out",
        "--body",
        library.model,
    ]
    with pytest.raises(SystemExit, match=f"{path.name} is.* {fate}"):
        command("data", "prepare", *words)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name", ["h36m", "up3d", "mpi_inf_3dhp", "3dpw", "coco", "mpii", "spin_npz"]
)
def test_a_wrong_folder_says_what_was_expected(library, tmp_path, name):
    with pytest.raises(SystemExit, match=r"Expected|Give"):
        command(
            "data", "prepare", name, tmp_path, "--out", tmp_path / "out", "--body", library.model
        )


def test_the_manuals_own_photos_example_converts_and_a_resized_photo_is_refused(tmp_path, body):
    labels = (ROOT / "docs/datasets.md").read_text().split("```json\n")[1].split("```")[0]
    (tmp_path / "labels.json").write_text(labels, "utf-8-sig")
    (image,) = json.loads(labels)["images"]
    photo = np.zeros((image["height"], image["width"], 3), np.uint8)
    cv2.imwrite(str(formats.fresh(tmp_path / "images" / image["file_name"])), photo)
    command("data", "prepare", "coco", tmp_path, "--out", tmp_path / "a")
    (batch,) = stream.evaluation_batches(
        datasets.Dataset(tmp_path / "a").split("train", body), 1, (8, 8)
    )
    assert batch.has_keypoints_2d.sum() == 7
    cv2.imwrite(str(tmp_path / "images" / image["file_name"]), photo[::2, ::2])
    with pytest.raises(SystemExit, match="labels are for"):
        command("data", "prepare", "coco", tmp_path, "--out", tmp_path / "b")


def test_both_leg_orders_and_both_extra_regressors_load_alike(library, tmp_path):
    model = shutil.copytree(library.model.parent, tmp_path / "smpl") / library.model.name
    template, left_first = library.body.template, np.load(model.parent / "J_regressor_h36m.npy")
    right_first = left_first[[staging.LEFT_FIRST.index(name) for name in staging.RIGHT_FIRST]]
    (model.parent / "J_regressor_h36m.npy").unlink()
    np.save(model.parent / "J_regressor_h36m_correct.npy", right_first)
    for each in (model, library.model):
        np.testing.assert_allclose(
            companions.h36m_regressor(each, template), right_first, atol=1e-7
        )

    nine = np.load(model.parent / "J_regressor_extra.npy")
    np.save(model.parent / "J_regressor_extra.npy", np.vstack([np.eye(5, 6890), nine]))
    for each in (library.model, model):
        body = smpl_jax.load(each)
        points = smpl_jax.forward(body, np.zeros((24, 3)), np.zeros(10)).keypoints
        named = dict(zip(body.keypoint_names, points, strict=True))
        np.testing.assert_allclose(
            [named["right_hip"], named["head"]], nine[[0, 8]] @ template, atol=1e-5
        )
    np.testing.assert_allclose(named["left_eye"], template[2], atol=1e-5)
    np.save(model.parent / "J_regressor_extra.npy", left_first)
    with pytest.raises(InputError, match=r"J_regressor_extra\.npy is damaged or is not"):
        smpl_jax.load(model)


def test_denseposes_charts_are_put_on_our_faces_and_mirrored_by_their_tables(library, body, people):
    ours, theirs = library.body.charts, body.charts
    same = np.isclose(ours.face_uv, theirs.face_uv[..., ::-1], atol=1e-6).all(axis=(1, 2))
    assert np.sum(~same) <= 2 and np.sum(ours.face_part != theirs.face_part) <= 2

    exchanged = Example(*people[0])._replace(uvi=people[0].uvi[..., [1, 0, 2]])
    view = View(flip=True, uv_mirror=companions.uv_mirror(library.model))
    expected = reframe(people[0], View(flip=True), 8, 96).uvi[..., [1, 0, 2]]
    np.testing.assert_array_equal(reframe(exchanged, view, 8, 96).uvi, expected)


def test_the_doctor_lists_what_is_found_and_missing(library, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    command("doctor")
    assert "missing: see DensePose" in capsys.readouterr().out
    command("doctor", "--body", library.model)
    lines = [line for line in capsys.readouterr().out.splitlines() if "Beside it" in line]
    assert len(lines) == 7
    assert all(("found" in line) != ("mesh graphs" in line) for line in lines)


@pytest.mark.slow
def test_the_papers_presets_train_and_evaluate_on_two_devices(library):
    small = {"image_size": 32, "trunk": "hrnet_tiny", "trunk_weights": "", "stream_weights": ""}
    small |= {"window_size": 4, "heatmap_blocks": 0, "stream_width": 8, "stream_stem": False}
    small |= {"global_levels": [(8, 1, 2)], "local_levels": [(8, 1, 2)], "joint_level": (8, 1, 2)}
    flags = [
        f"--config.model.{k}={tuple(v) if isinstance(v, list) else v}" for k, v in small.items()
    ]
    flags += [f"--config.{x}" for x in ("stages.warmup.steps=0", "max_steps=2", "batch_size=4")]
    for preset, samples, metric in (("h36m", 6, "mpjpe"), ("up3d", 3, "pve_uncentred")):
        library.prepared(preset)
        words = [f"--config={ROOT}/configs/danet.py:{preset}", f"--config.body={library.model}"]
        finish(start(library.folder, [ROOT / "train.py"], *words, *flags, devices=2))
        run = library.folder / f"runs/danet_{preset}"
        assert logged(run)[-1]["uv"] > 0 and report(run)["samples"] == samples
        assert np.load(run / "errors.npz")[metric].mean() == pytest.approx(
            report(run)["metrics"][metric]
        )


@pytest.mark.slow
def test_dcgnets_recipe_trains_and_evaluates_on_two_devices(library):
    fields = {"model.image_size": 32, "model.trunk": "hrnet_tiny", "model.trunk_weights": ""}
    fields |= {"model.refiner.width": 16, "model.refiner.blocks": 1, "batch_size": 4}
    fields |= {"stages.wild.data": "h36m=1,mpi_inf_3dhp=1,coco=1", "log_every": 1}
    stages = ["extractor", "completion", "main", "wild"]
    fields |= {f"stages.{name}.steps": 1 for name in stages}
    for layout in ("h36m", "up3d", "mpi_inf_3dhp", "coco"):
        library.prepared(layout)
    words = [f"--config={ROOT}/configs/dcgnet.py:h36m", f"--config.body={library.model}"]
    words += [f"--config.{field}={value}" for field, value in fields.items()]
    finish(start(library.folder, [ROOT / "train.py"], *words, devices=2))
    run = library.folder / "runs/dcgnet_h36m"
    assert [entry["stage"] for entry in logged(run)] == stages
    result = report(run)
    assert (result["protocol"], result["samples"]) == ("h36m_p2", 6)
    assert 0 < abs(result["metrics"]["mpjpe"] - result["extractor"]["mpjpe"]) < 100
