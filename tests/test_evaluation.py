import jax
import numpy as np
import pytest
import scipy.spatial
from scipy.spatial.transform import Rotation

from hmr_core.example import stack
from hmr_core.losses import true_mesh
from hmr_core.prediction import Prediction
from hmr_jax import evaluation, metrics
from hmr_jax.protocols import PROTOCOLS

RNG = np.random.default_rng(0)
TRUE = RNG.normal(size=(4, 14, 3))


def test_alignment_matches_scipy():
    moved = 3 * (TRUE + RNG.normal(0, 0.2, TRUE.shape)) @ Rotation.random(4, rng=0).as_matrix() + 7
    for aligned, guess, true in zip(metrics.align(moved, TRUE), moved, TRUE, strict=True):
        disparity = scipy.spatial.procrustes(true, guess)[2]
        assert np.sum((aligned - true) ** 2) / np.sum((true - true.mean(0)) ** 2) == pytest.approx(
            disparity
        )


def test_alignment_neither_reflects_nor_fails_on_a_point():
    assert metrics.distances(metrics.align(TRUE * [-1, 1, 1], TRUE), TRUE).mean() > 0.5
    assert np.isfinite(metrics.align(np.zeros_like(TRUE), TRUE)).all()


def test_thresholds():
    assert metrics.pck_3d(np.array([[0, 149.9, 150, 400]])) == [0.5]
    assert metrics.auc(np.zeros((1, 14))) == pytest.approx([30 / 31])
    true = np.zeros((1, 12, 2))
    true[0, 9] = (6, 8)  # The left shoulder, 10 from the right hip.
    offsets = np.array([[1.9, 0]] * 3 + [[0, 2.1]] * 9)
    assert metrics.pck_2d(true + offsets, true) == [0.25]


def test_every_sample_counts_once_whatever_the_batches(people, body):
    whole = stack(people[:7])._replace(image=np.arange(7).reshape(7, 1, 1, 1))
    mesh = jax.device_get(true_mesh(whole, body))
    keypoints = mesh.keypoints + 1
    keypoints[6, 0, 0] += 0.14  # One ankle of the last sample.
    answers = Prediction(mesh.vertices + 1, keypoints, whole.camera)
    batches = [jax.tree.map(lambda x, i=i: x[i : i + 3], whole) for i in (0, 3, 6)]

    scores = evaluation.evaluate(
        lambda images: jax.tree.map(lambda x: x[images.ravel()], answers),
        batches,
        PROTOCOLS["generated"],
        evaluation.mean_labels(batches),
        body,
    )
    assert scores["metrics"]["mpjpe"].argmax() == 6
    report = evaluation.summarize(scores, PROTOCOLS["generated"], list("abcdefg"))
    assert report["metrics"]["mpjpe"] == pytest.approx(140 / 14 / 7, abs=0.01)
    assert report["metrics"]["pve"] == pytest.approx(0, abs=0.01)
    centred = whole.keypoints_3d[:, :14] - whole.keypoints_3d[:, 2:4].mean(axis=1, keepdims=True)
    spread = 1000 * np.linalg.norm(centred - centred.mean(axis=0), axis=-1).mean()
    assert report["mean_pose"]["mpjpe"] == pytest.approx(spread, abs=0.01)
