import cv2
import jax.numpy as jnp
import numpy as np
import pytest

from smpl_jax import InputError, cameras, joints

POINTS = np.random.default_rng(0).normal(0, 0.4, (2, 9, 3))


def test_names_give_spins_published_tables():
    coco = [19, 20, 21, 22, 23, 9, 8, 10, 7, 11, 6, 3, 2, 4, 1, 5, 0]
    mpii = [0, 1, 2, 3, 4, 5, 14, 15, 12, 13, 6, 7, 8, 9, 10, 11]
    h36m = [14, 2, 1, 0, 3, 4, 5, 16, 12, 17, 18, 9, 10, 11, 8, 7, 6]
    for names, table in [(joints.COCO, coco), (joints.MPII, mpii), (joints.H36M, h36m)]:
        assert joints.indices(names, joints.KEYPOINTS).tolist() == table
    flip = [5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 7, 6, *range(12, 20), 21, 20, 23, 22]
    assert joints.mirror_indices(joints.KEYPOINTS).tolist() == flip


def test_remap_leaves_zeros_for_missing_joints():
    values = np.array([[1.0], [2.0]])
    remapped = joints.remap(values, ["nose", "neck"], ["neck", "jaw", "nose"])
    assert remapped.tolist() == [[2], [0], [1]]


def test_an_unknown_joint_is_named():
    with pytest.raises(InputError, match="left_toe"):
        joints.indices(["left_toe"], joints.LSP)


def test_perspective_matches_opencv():
    points, focal = POINTS + np.array([0, 0, 4]), np.array([500.0, 900.0])
    actual = cameras.perspective(jnp.array(points), focal, np.array([320, 200]))
    for row in range(2):
        intrinsics = np.array([[focal[row], 0, 320], [0, focal[row], 200], [0, 0, 1]])
        expected = cv2.projectPoints(points[row], np.zeros(3), np.zeros(3), intrinsics, None)[0]
        np.testing.assert_allclose(actual[row], expected[:, 0], atol=1e-3)


@pytest.mark.parametrize("inverse_distance", [0.0, 0.25])
def test_crop_matrix_is_weak_perspective_after_foreshortening(inverse_distance):
    camera = jnp.array([0.8, 0.1, -0.3])
    flattened = POINTS / (1 + inverse_distance * POINTS[..., 2:])
    expected = 0.8 * (flattened[..., :2] + [0.1, -0.3])
    np.testing.assert_allclose(cameras.weak_perspective(flattened, camera), expected, atol=1e-6)
    pixels = cameras.project(jnp.array(POINTS), cameras.crop_matrix(camera, 64, inverse_distance))
    np.testing.assert_allclose(pixels, 32 * (expected + 1), atol=1e-4)
