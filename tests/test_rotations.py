import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from smpl_jax import rotations

RANDOM = Rotation.random(60, rng=0)
AXES = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, -0.8, 0], [2 / 3, 1 / 3, -2 / 3]])
ANGLES = [0, 1e-6, 1e-3, 0.099, 0.101, 0.199, 0.201, 1, np.pi - 1e-3, np.pi]
AWKWARD = np.concatenate([angle * AXES for angle in ANGLES]).astype(np.float32)


def central_differences(function, point, step=1e-6):
    steps = step * np.eye(point.size).reshape(-1, *point.shape)
    columns = [(function(point + s) - function(point - s)) / (2 * step) for s in steps]
    return np.stack(columns, axis=-1).reshape(*columns[0].shape, *point.shape)


def nearest_by_svd(matrix):
    u, _, vt = np.linalg.svd(matrix)
    return u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt


class ConversionTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_conversions_match_scipy_with_two_batch_axes(self):
        vector = RANDOM.as_rotvec().reshape(6, 10, 3)
        matrix = RANDOM.as_matrix().reshape(6, 10, 3, 3)
        quaternion = RANDOM.as_quat(canonical=True, scalar_first=True).reshape(6, 10, 4)
        for function, given, expected in [
            (rotations.axis_angle_to_matrix, vector, matrix),
            (rotations.axis_angle_to_quaternion, vector, quaternion),
            (rotations.matrix_to_axis_angle, matrix, vector),
            (rotations.matrix_to_quaternion, matrix, quaternion),
            (rotations.quaternion_to_matrix, -3 * quaternion, matrix),
            (rotations.quaternion_to_axis_angle, -3 * quaternion, vector),
            (rotations.six_d_to_matrix, 2 * rotations.matrix_to_six_d(matrix), matrix),
        ]:
            np.testing.assert_allclose(
                self.variant(function)(jnp.array(given)), expected, atol=2e-6
            )


def test_six_d_is_interleaved():
    matrix = rotations.six_d_to_matrix(jnp.array([2.0, 5, 0, 1, 0, 0]))
    np.testing.assert_allclose(matrix, np.eye(3), atol=1e-6)


def test_matrix_gradient_is_right_at_zero_and_half_a_turn():
    actual = jax.jit(jax.vmap(jax.jacrev(rotations.axis_angle_to_matrix)))(AWKWARD)
    for vector, jacobian in zip(AWKWARD.astype(float), actual, strict=True):
        expected = central_differences(lambda v: Rotation.from_rotvec(v).as_matrix(), vector)
        np.testing.assert_allclose(jacobian, expected, atol=1e-5)


@pytest.mark.parametrize(
    "there_and_back",
    [
        lambda m: rotations.axis_angle_to_matrix(rotations.matrix_to_axis_angle(m)),
        lambda m: rotations.quaternion_to_matrix(rotations.matrix_to_quaternion(m)),
        lambda m: rotations.six_d_to_matrix(rotations.matrix_to_six_d(m)),
        rotations.nearest_rotation,
    ],
    ids=["axis_angle", "quaternion", "six_d", "nearest"],
)
def test_round_trips_keep_values_and_gradients(there_and_back):
    def outputs(function):
        return jax.jit(jax.vmap(lambda v: (function(v), jax.jacrev(function)(v))))(AWKWARD)

    direct = rotations.axis_angle_to_matrix
    actual = outputs(lambda vector: there_and_back(direct(vector)))
    chex.assert_trees_all_close(actual, outputs(direct), atol=1e-5)


def test_nearest_rotation_matches_svd_even_for_reflections():
    matrices = np.random.default_rng(1).normal(size=(20, 3, 3))
    assert (np.linalg.det(matrices) < 0).any()
    nearest = rotations.nearest_rotation(jnp.array(matrices))
    jacobians = jax.vmap(jax.jacrev(rotations.nearest_rotation))(jnp.array(matrices))
    for matrix, rotation, jacobian in zip(matrices, nearest, jacobians, strict=True):
        np.testing.assert_allclose(rotation, nearest_by_svd(matrix), atol=1e-4)
        expected = central_differences(nearest_by_svd, matrix)
        np.testing.assert_allclose(jacobian, expected, atol=1e-3 * np.abs(expected).max())
