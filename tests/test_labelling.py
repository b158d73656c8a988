import numpy as np
import pytest

from hmr_core.example import stack, unlabelled
from hmr_core.losses import true_mesh
from hmr_core.prediction import LANDMARKS, landmarks_of
from hmr_jax import labelling, metrics
from smpl_jax import cameras, joints, prior

LEGS = joints.indices(joints.LIMBS[:6], joints.KEYPOINTS)
NO_HINT, WRONG_HINT, SWAPPED = 0, 1, 2


@pytest.fixture(scope="module")
def labelled(people, body):
    """People with LSP's labels alone, and three kinds of trouble."""
    truth, rng = stack(people), np.random.default_rng(0)
    mesh = true_mesh(truth, body)
    marked = np.tile(np.isin(joints.KEYPOINTS, joints.LSP), (len(people), 1))
    labels = np.array(cameras.weak_perspective(mesh.keypoints, truth.camera)) * marked[..., None]
    given = labels.copy()
    given[SWAPPED, LEGS] = given[SWAPPED, LEGS[::-1]]
    batch = stack(
        unlabelled(keypoints_2d=x, has_keypoints_2d=known)
        for x, known in zip(given, marked, strict=True)
    )

    def hint():
        points = np.array(landmarks_of(mesh)) + rng.normal(0, 0.01, (len(people), 30, 3))
        points[NO_HINT], points[WRONG_HINT] = np.nan, -points[WRONG_HINT]
        flat = cameras.weak_perspective(points, truth.camera)
        return labelling.Hint(LANDMARKS, np.asarray(flat), points)

    return labelling.label(batch, [hint(), hint()], body, prior.load()), labels, mesh


def test_a_photo_without_an_agreeing_hint_keeps_only_its_keypoints(labelled):
    result, labels, _ = labelled
    assert np.flatnonzero(~result.has_body).tolist() == [NO_HINT, WRONG_HINT]
    assert not (result.pose[:2].any() or result.has_keypoints_3d[:2].any())
    np.testing.assert_allclose(result.keypoints_2d[:2], labels[:2])


def test_kept_fits_are_right_in_depth_and_agree_with_their_own_labels(labelled, body):
    result, labels, mesh = labelled
    assert metrics.distances(result.keypoints_3d, mesh.keypoints)[2:].mean() < 0.04
    np.testing.assert_allclose(
        true_mesh(result, body).keypoints[2:], result.keypoints_3d[2:], atol=1e-4
    )
    flat = cameras.weak_perspective(result.keypoints_3d, result.camera)
    assert metrics.distances(flat, labels)[2:, :14].mean() < 0.02


def test_legs_that_two_models_see_the_other_way_round_are_exchanged(labelled):
    result, labels, _ = labelled
    np.testing.assert_allclose(result.keypoints_2d, labels)
