import jax
import numpy as np
import pytest

import smpl_jax
from hmr_jax import cli
from smpl_jax import joints, prior


@pytest.fixture(scope="module")
def posed(body):
    keys = jax.random.split(jax.random.key(2), 3)
    pose = np.array(jax.vmap(prior.sample, (None, 0))(prior.load(), keys))
    pose[:, 0] = [(np.pi, 0, 0), (2.9, 0, 1.2), (0, 0, np.pi)]
    betas = np.random.default_rng(2).normal(size=(3, 10))
    return jax.device_get(smpl_jax.forward(body, pose, betas))


def fit(folder, **arrays):
    np.savez(folder / "in.npz", **arrays)
    cli.main(["fit", str(folder / "in.npz"), "--out", str(folder / "out.npz")])
    return np.load(folder / "out.npz")


def test_vertices_give_back_the_whole_mesh(tmp_path, body, posed):
    vertices = posed.vertices + np.array([1, -2, 5])
    out = fit(tmp_path, vertices=vertices)
    found = smpl_jax.forward(body, out["pose"], out["betas"]).vertices + out["translation"][:, None]
    assert np.linalg.norm(found - vertices, axis=-1).mean() < 0.003
    assert out["vertices_error"].max() < 0.003


def test_keypoints_in_pixels_are_met_and_those_without_confidence_ignored(tmp_path, posed):
    rows = joints.indices(joints.COCO, joints.KEYPOINTS)
    pixels = 400 * posed.keypoints[:, rows, :2] + (2500, 900)
    given = np.dstack([pixels, np.ones((3, 17))])
    given[:, 3] = 0
    out = fit(tmp_path, keypoints_2d=given, keypoint_names=joints.COCO)
    errors = np.linalg.norm(out["keypoints_2d"][:, rows] - pixels, axis=-1)
    assert errors.mean() < 8 and errors[:, 3].max() < 25
    np.testing.assert_allclose(
        out["keypoints_2d_error"], np.delete(errors, 3, 1).mean(1), atol=0.05
    )


SOME = np.random.default_rng(0).uniform(0, 1.5, (2, 24, 3))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"joints": 1000 * SOME}, "Give it in metres"),
        ({"joints": SOME[:, :17]}, r"\(people, 24, 3\)"),
        ({"joints": np.where(np.arange(24)[:, None] < 3, SOME, np.nan)}, "3 points in row 0"),
        ({"keypoints_2d": SOME}, "called keypoint_names"),
        ({"keypoints_2d": SOME[:, :4], "keypoint_names": ["tail"] * 4}, "tail"),
        ({"points": SOME}, "needs keypoints_2d, joints or vertices"),
        ({"joints": SOME[:0]}, "a row for every person"),
    ],
)
def test_mistakes_are_named(tmp_path, arrays, message):
    with pytest.raises(SystemExit, match=message):
        fit(tmp_path, **arrays)
    assert not (tmp_path / "out.npz").exists()
