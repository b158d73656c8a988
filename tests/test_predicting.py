"""`predict` and model files, with the shipped weights where the trunk can be had."""

import contextlib
import json
import os

import cv2
import numpy as np
import pytest
import safetensors.numpy

import hmr_jax
import smpl_jax
from hmr_core.example import stack
from hmr_jax import cli, detector, evaluation, model_files
from hmr_jax.people import KEYPOINT_NAMES
from hmr_jax.protocols import PROTOCOLS
from input_pipeline.augmentation import CONTEXT, View, reframe
from input_pipeline.generated.people import generate
from smpl_jax import InputError, joints, limits, prior
from tests.support import DATA, downloaded, write_tiny_trunk, write_video

SIDE, CORNER = 274, np.array([520, 40])
SHOWN = joints.indices(KEYPOINT_NAMES, joints.KEYPOINTS)


@pytest.fixture(scope="module")
def trunk():
    return os.environ.get("HMR_JAX_TEST_TRUNK") or downloaded("facebook/dinov2-small")


@pytest.fixture(scope="module")
def danet(trunk):
    return hmr_jax.load("danet", trunk=trunk)


@pytest.fixture(scope="module")
def unseen(body):
    return list(generate(body, prior.load(), count=48, size=SIDE, seed=77))


@pytest.fixture(scope="module")
def scene(unseen):
    """A person far off centre in a wide photo, with their box and keypoints."""
    person, photo = unseen[0], np.full((480, 854, 3), 128, np.uint8)
    photo[CORNER[1] : CORNER[1] + SIDE, CORNER[0] : CORNER[0] + SIDE] = person.image
    x, y, width, height = cv2.boundingRect(person.uvi[..., 2].copy())
    keypoints = CORNER + (person.keypoints_2d[SHOWN] + 1) * SIDE / 2
    return photo, [CORNER[0] + x, CORNER[1] + y, width, height], keypoints


def save(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, rgb[..., ::-1])[1].tobytes())


def predict(*words):
    cli.main(["predict", *map(str, words)])


@pytest.mark.parametrize("name", ["danet", "dcgnet"])
def test_the_shipped_weights_are_small_and_say_nothing_of_their_trainers_machine(name):
    path = model_files.SHIPPED[name]
    assert path.stat().st_size < 12e6
    assert '"/' not in json.dumps(model_files.read(path)[0])


def test_the_shipped_weights_keep_their_accuracy(danet, unseen, body):
    pa_mpjpe, pck = accuracy(danet, unseen, body)
    assert pa_mpjpe < 84 and pck > 0.895  # They score 81.9 mm and 0.910.


@pytest.mark.slow
def test_the_shipped_dcgnet_keeps_its_accuracy(trunk, unseen, body):
    pa_mpjpe, pck = accuracy(hmr_jax.load("dcgnet", trunk=trunk, refine=False), unseen, body)
    assert pa_mpjpe < 88 and pck > 0.88  # They score 85.6 mm and 0.894.


def test_a_portrait_gets_legs_below_the_photo(danet):
    import matplotlib.cbook

    photo = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    people = danet.predict(photo, [(0, 15, 512, 585)])
    at = dict(zip(KEYPOINT_NAMES, people.keypoints_2d[0], strict=True))
    assert min(at["left_knee"][1], at["right_knee"][1]) > 600
    assert np.linalg.norm(at["nose"] - (265, 220)) < 40


def accuracy(predictor, unseen, body):
    crops = [
        reframe(person, View(zoom=CONTEXT), predictor.recovery.model.sizes[0], 1)
        for person in unseen
    ]
    batches = [stack(crops[start : start + 4]) for start in range(0, len(crops), 4)]
    poses = []

    def predict_crops(images):
        poses.append((prediction := predictor.recovery.predict_crops(images)).pose)
        return prediction

    mean = evaluation.mean_labels(batches)
    scores = evaluation.evaluate(predict_crops, batches, PROTOCOLS["generated"], mean, body)
    assert limits.flexion(body, np.concatenate(poses)).min() > np.radians(-15)
    return scores["metrics"]["pa_mpjpe"].mean(), scores["metrics"]["pck_2d"].mean()


@pytest.mark.parametrize("focal_length", [None, 600.0, 5000.0])
def test_a_person_off_centre_is_in_the_whole_photos_camera(danet, scene, body, focal_length):
    photo, box, keypoints = scene
    people = danet.predict(photo, [box], focal_length)
    assert np.linalg.norm(people.keypoints_2d[0] - keypoints, axis=-1).mean() < 0.04 * max(box[2:])

    mesh, focal = smpl_jax.forward(body, people.pose, people.betas), people.focal_length[0]
    assert focal == pytest.approx(focal_length or np.hypot(480, 854))
    for ours, theirs in ((people.joints, mesh.joints), (people.vertices, mesh.vertices)):
        np.testing.assert_allclose(ours, theirs + people.translation[:, None], atol=1e-4)
    points = mesh.keypoints[0, SHOWN] + people.translation[0]
    projected = focal * points[:, :2] / points[:, 2:] + np.array([427, 240])
    np.testing.assert_allclose(people.keypoints_2d[0], projected, atol=0.05)


def test_no_boxes_give_no_rows(danet, scene):
    people = danet.predict(scene[0], boxes=[])
    assert (people.pose.shape, people.vertices.shape) == ((0, 24, 3), (0, 6890, 3))


def test_the_command_writes_what_the_api_returns_and_an_overlay(danet, scene, trunk, tmp_path):
    photo, box, keypoints = scene
    save(tmp_path / "a b.png", photo)
    flag = ",".join(map(str, box))
    predict(tmp_path / "a b.png", "--box", flag, "--out", tmp_path / "out", "--trunk", trunk)

    file, people = np.load(tmp_path / "out/a b.png.npz"), danet.predict(photo, [box])
    for key in set(file) - {"format_version", "body_fingerprint"}:
        np.testing.assert_array_equal(file[key], getattr(people, key))
    assert file["vertices"].shape == (1, 6890, 3)
    assert file["format_version"] == 1 and file["box"].tolist() == [box]
    front, side = np.hsplit(cv2.imread(str(tmp_path / "out/a b.png.overlay.jpg"))[..., ::-1], 2)
    changed = np.abs(front.astype(int) - photo).max(axis=-1) > 30
    centre = np.argwhere(changed).mean(axis=0)[::-1]
    assert np.linalg.norm(centre - keypoints[5:17].mean(axis=0)) < 30
    assert 0.002 < np.mean(side < 240) < 0.1


def test_a_folder_keeps_its_layout_and_a_bad_file_does_not_stop_the_rest(
    unseen, trunk, tmp_path, capsys
):
    for name in ("a.jpg", "a.PNG", "sub/照片.jpg"):
        save(tmp_path / "in" / name, unseen[1].image)
    (tmp_path / "in/bad.jpg").write_bytes(b"not a picture")
    (tmp_path / "in/notes.txt").write_text("not a photo")
    with pytest.raises(SystemExit, match="1 of 4 inputs failed"):
        predict(tmp_path / "in", "--whole-image", "--out", tmp_path / "out", "--trunk", trunk)
    assert "bad.jpg" in capsys.readouterr().err
    written = {str(path.relative_to(tmp_path / "out")) for path in tmp_path.rglob("*.npz")}
    assert written == {"a.jpg.npz", "a.PNG.npz", "sub/照片.jpg.npz"}


def test_the_detector_finds_the_person_in_a_real_photo_and_nobody_in_a_blank(
    trunk, tmp_path, capsys
):
    downloaded(detector.NAME)
    save(tmp_path / "blank.png", np.full((300, 500, 3), 200, np.uint8))
    inputs, flags = (DATA / "cameraman.jpg", tmp_path / "blank.png"), ("--export=glb,csv", "--uvi")
    predict(*inputs, "--out", tmp_path, "--trunk", trunk, *flags)
    man, nobody = (np.load(tmp_path / f"{path.name}.npz") for path in inputs)
    nose = man["keypoints_2d"][0, KEYPOINT_NAMES.index("nose")]
    assert len(man["box"]) == 1 and np.linalg.norm(nose - (250, 160)) < 30
    assert nobody["pose"].shape == (0, 24, 3) and "nobody found" in capsys.readouterr().out
    assert [path.name for path in tmp_path.glob("*.glb")] == ["cameraman.jpg.glb"]
    assert cv2.imread(str(tmp_path / "cameraman.jpg.overlay.jpg")).shape == (512, 3 * 512, 3)


def test_a_video_gives_one_steady_track_and_an_overlay(scene, trunk, tmp_path):
    from input_pipeline.videos import Video

    (photo, box, keypoints), times = scene, [0, 0.1, 0.2, 0.35, 0.4, 0.5]
    shifts = np.round(-200 * np.array(times)).astype(int)
    clip = write_video(tmp_path / "a.mp4", [np.roll(photo, x, axis=1) for x in shifts], times)
    for frame, shift in enumerate(shifts):
        corners = [[box[0] + shift + x * box[2], box[1] + x * box[3], 1] for x in (0.07, 0.5, 0.93)]
        found = [] if frame == 2 else [{"pose_keypoints_2d": np.ravel(corners).tolist()}]
        (tmp_path / f"a_{frame:012}_keypoints.json").write_text(json.dumps({"people": found}))
    predict(clip, "--boxes", tmp_path, "--out", tmp_path / "out", "--trunk", trunk, "--export=bvh")

    file = np.load(tmp_path / "out/a.mp4.npz")
    assert file["frame"].tolist() == [0, 1, 3, 4, 5] and not file["track"].any()
    assert "vertices" not in file and np.ptp(file["betas"], axis=0).max() == 0
    expected = keypoints + shifts[file["frame"], None, None] * [1, 0]
    assert np.linalg.norm(file["keypoints_2d"] - expected, axis=-1).mean() < 0.05 * max(box[2:])
    drawn = list(Video(tmp_path / "out/a.mp4.overlay.mp4"))
    np.testing.assert_allclose([frame.time for frame in drawn], times, atol=1e-3)
    assert [(frame.rgb[:, 860:] < 200).any() for frame in drawn] == [n != 2 for n in range(6)]
    assert (tmp_path / "out/a.mp4.0.bvh").is_file()


def test_a_missing_download_says_what_to_fetch(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"facebook/detr-resnet-50.*model.safetensors.*--detector"):
        detector.Detector()


def test_two_photos_never_share_a_result(tmp_path, scene):
    for folder in "ab":
        save(tmp_path / folder / "x.jpg", scene[0])
    with pytest.raises(SystemExit, match="would both be written"):
        predict(tmp_path / "a", tmp_path / "b", "--whole-image", "--out", tmp_path / "out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.zeros((9, 9, 3))}, "uint8"),
        ({"image": "lost.jpg"}, "lost.jpg is missing"),
        ({"boxes": [900, 0, 50, 50]}, "covers nothing of a 854 by 480"),
        ({"boxes": [0.2, 0.1, 0.5, 0.8]}, "in pixels"),
        ({"boxes": [[0, 0, np.nan, 50]]}, "covers nothing"),
        ({"boxes": [[0, 0, 50]]}, "rows of x, y, width, height"),
        ({"focal_length": 0}, "above 0"),
        ({"whole_image": True}, "not both"),
    ],
)
def test_mistakes_are_named(danet, scene, arguments, message):
    with pytest.raises(InputError, match=message):
        danet.predict(**{"image": scene[0], "boxes": scene[1]} | arguments)


def test_a_changed_trunk_is_refused(tmp_path):
    with pytest.raises(InputError, match="SHA-256 is ae1e99fc"):
        hmr_jax.load("danet", trunk=write_tiny_trunk(tmp_path / "other.safetensors"))


def test_another_body_is_refused(trunk):
    with pytest.raises(InputError, match="another body"):
        hmr_jax.load("danet", trunk=trunk, body=DATA / "protocol2_300_betas.pkl")


def test_files_that_are_no_models_are_named(tmp_path):
    path, shipped = tmp_path / "model.safetensors", model_files.SHIPPED["danet"].read_bytes()
    later = {"hmr_jax": json.dumps(model_files.read("danet")[0] | {"format_version": 2})}
    with pytest.raises(InputError, match="No model called"):
        hmr_jax.load(path)
    for content, message in (
        (shipped[:-100], "damaged"),
        (safetensors.numpy.save({"x": np.zeros(1)}), "not a model file"),
        (safetensors.numpy.save({"x": np.zeros(1)}, later), "later release"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            hmr_jax.load(path)


def planted(unseen, fault):
    """The arrays of a SPIN-style file of those people."""
    flat = np.array([(person.keypoints_2d + 1) * SIDE / 2 for person in unseen])
    points, centre = np.array([person.keypoints_3d for person in unseen]), SIDE / 2
    mirror = joints.mirror_indices(joints.KEYPOINTS)
    flat, points, centre = {
        "": (flat, points, centre),
        "upside down": (flat, points * [1, -1, -1], centre),
        "left and right are swapped": (flat[:, mirror], points[:, mirror], centre),
        "millimetres for metres": (flat, 1000 * points, centre),
        "frames are out of step": (np.roll(flat, 1, 0), np.roll(points, 1, 0), centre),
        "the box is off the person": (flat + 100, points, centre + 100),
    }[fault]
    part, in_space = (
        np.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=1) for x in (flat, points)
    )
    boxes = {
        "center": np.full((len(unseen), 2), centre),
        "scale": [SIDE / CONTEXT / 200] * len(unseen),
    }
    return boxes | {
        "imgname": [f"{n}.jpg" for n in range(len(unseen))],
        "part": part,
        "S": in_space,
    }


@pytest.mark.parametrize(
    "fault",
    [
        "",
        "upside down",
        "left and right are swapped",
        "millimetres for metres",
        "frames are out of step",
        "the box is off the person",
    ],
)
def test_data_check_names_each_planted_fault(danet, unseen, tmp_path, monkeypatch, fault):
    pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(hmr_jax, "load", lambda **_: danet)
    for number, person in enumerate(unseen[:12]):
        save(tmp_path / f"{number}.jpg", person.image)
    np.savez(tmp_path / "test.npz", **planted(unseen[:12], fault))
    cli.main(["data", "prepare", "spin_npz", f"{tmp_path}/test.npz", f"--out={tmp_path}/data"])
    with pytest.raises(SystemExit, match=fault) if fault else contextlib.nullcontext() as raised:
        cli.main(["data", "check", f"{tmp_path}/data"])
    assert not fault or str(raised.value).count("\ntest: ") == 1
    assert (tmp_path / "data/check_test.jpg").is_file()
