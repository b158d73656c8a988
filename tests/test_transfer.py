import numpy as np
import pytest

import smpl_jax
from smpl_jax import joints, raster, render, transfer
from smpl_jax.loading import OPEN_BODY
from tests.support import DATA


def test_a_taller_body_with_only_smpls_keys_gets_its_charts_and_keypoints_back(tmp_path, body):
    arrays = {
        k: v for k, v in np.load(OPEN_BODY).items() if not k.startswith(("face_", "keypoint_"))
    }
    arrays["v_template"] = arrays["v_template"] + 0.7 * arrays["shapedirs"][..., 0] + [0, -0.2, 0]
    np.savez(tmp_path / "bare.npz", **arrays)
    bare = smpl_jax.load(tmp_path / "bare.npz")
    with pytest.raises(smpl_jax.InputError, match="no UV charts"):
        render.uvi_map(bare, raster.Fragments(None, None, None))

    completed = transfer.complete(bare, body)
    same = np.asarray(completed.charts.face_part == body.charts.face_part)
    assert same.mean() > 0.95
    assert np.abs(completed.charts.face_uv - body.charts.face_uv)[same].mean() < 0.04
    pose = np.random.default_rng(0).normal(0, 0.3, (24, 3))
    expected = smpl_jax.forward(body, pose, 0.7 * np.eye(10)[0]).keypoints + np.array([0, -0.2, 0])
    actual = smpl_jax.forward(completed, pose, np.zeros(10)).keypoints
    np.testing.assert_allclose(actual[:13], expected[:13], atol=1e-5)
    np.testing.assert_allclose(actual, expected, atol=0.035)


def test_any_vertex_count_can_be_completed(body):
    completed = transfer.complete(smpl_jax.load(DATA / "protocol0_10_betas.pkl"), body)
    assert completed.keypoint_names == joints.KEYPOINTS
    assert completed.charts.face_uv.shape == (len(completed.faces), 3, 2)
