import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import smpl_jax
from hmr_jax import metrics
from smpl_jax import fitting, joints, limits, prior
from smpl_jax.fitting.points import Points, pack

COUNT = 12


@pytest.fixture(scope="module")
def known(body):
    """Bodies from the prior, turned every way and moved."""
    rng, keys = np.random.default_rng(1), jax.random.split(jax.random.key(1), COUNT)
    pose = np.array(jax.vmap(prior.sample, (None, 0))(prior.load(), keys))
    pose = pose.clip(limits.LOWER, limits.UPPER)
    pose[:, 0] = Rotation.random(COUNT, rng=rng).as_rotvec()
    posed = smpl_jax.forward(body, pose, rng.normal(size=(COUNT, 10)))
    translation = rng.normal(0, 3, (COUNT, 1, 3))
    return smpl_jax.Posed(*(np.asarray(points) + translation for points in posed))


def fit_joints(body, positions):
    target = fitting.on_named(body, joints.SKELETON, positions, 0.005, joints.SKELETON)
    fit = fitting.fit(body, prior.load(), [target])
    return fit, smpl_jax.forward(body, fit.pose, fit.betas).joints + fit.translation[:, None]


def test_bodies_are_recovered_from_their_joints(body, known):
    _, found = fit_joints(body, known.joints)
    assert metrics.distances(found, known.joints).mean(axis=-1).max() < 0.005


def test_a_wild_joint_and_a_missing_one_leave_the_rest_alone(body, known):
    given = known.joints.copy()
    given[:, 18] += 1.5
    given[:, 4] = np.nan
    _, found = fit_joints(body, given)
    errors = metrics.distances(found, known.joints)
    assert np.median(np.delete(errors, [4, 18], axis=1).mean(axis=-1)) < 0.01
    assert np.median(errors[:, 4]) < 0.08


def test_a_knee_does_not_follow_its_target_backwards(body):
    pose = np.zeros((COUNT, 24, 3))
    pose[:, 4, 0] = np.linspace(-1.2, -0.6, COUNT)
    assert (limits.flexion(body, pose)[:, 0] < np.radians(-15)).all()
    fit, _ = fit_joints(body, smpl_jax.forward(body, pose, np.zeros(10)).joints)
    assert (fit.pose > limits.LOWER - 0.06).all() and (fit.pose < limits.UPPER + 0.06).all()
    assert limits.flexion(body, fit.pose).min() > np.radians(-15)


def test_flexion_is_the_angle_between_the_bones(body):
    pose = np.zeros((2, 24, 3))
    pose[1, [4, 5], 0], pose[1, [18, 19], 1] = 1.0, [-1.0, 1.0]
    rest, bent = limits.flexion(body, pose)
    np.testing.assert_allclose(bent - rest, 1, atol=0.06)
    # Bending brings the heels behind the body and the hands before it.
    moved = np.diff(smpl_jax.forward(body, pose, np.zeros(10)).joints, axis=0)[0]
    assert (moved[[7, 8], 2] < -0.2).all() and (moved[[20, 21], 2] > 0.1).all()


def test_limits_mirror():
    for bound in (limits.LOWER[1:], limits.UPPER[1:]):
        mirrored = joints.mirror_pose(np.vstack([np.zeros(3), bound]))[1:]
        assert ((mirrored == limits.LOWER[1:]) | (mirrored == limits.UPPER[1:])).all()


@pytest.mark.parametrize("inverse_focal", [0.0, 0.4])
def test_the_jacobian_of_joints_is_autodiffs(body, inverse_focal):
    rng = np.random.default_rng(0)
    positions = rng.normal(size=(24, 2))
    target = fitting.on_named(body, joints.SKELETON, positions, 0.5, joints.SKELETON)
    points = Points.of(body, target.through(target.positions, jnp.float32(inverse_focal)))
    x = pack(rng.normal(0, 0.6, 72), rng.normal(size=10), np.array([0.8, 0.1, 0.2]), np.zeros(3))
    errors, jacobian = jax.jit(Points.linearize)(points, x)
    expected = jax.jit(jax.jacfwd(Points.errors, argnums=1))(points, x)
    np.testing.assert_allclose(errors, points.errors(x), atol=1e-5)
    np.testing.assert_allclose(jacobian, expected, atol=1e-4)


def test_positions_of_the_wrong_shape_are_refused(body):
    with pytest.raises(smpl_jax.InputError, match=r"\(\.\.\., 14, 2\)"):
        fitting.on_named(body, joints.LSP, np.zeros((3, 17, 2)), 1.0)
