import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest
import scipy.ndimage

from danet_jax import Settings, joint_tables, roi
from danet_jax.uvi_estimator import partial_heads
from hmr_core import crops
from smpl_jax import joints, parts

RNG = np.random.default_rng(0)
MAPS = RNG.normal(size=(2, 9, 9, 3)).astype(np.float32)
POINTS = RNG.uniform(-1.4, 1.4, (2, 5, 20, 2)).astype(np.float32)
JOINTS = RNG.uniform(-0.6, 0.6, (1, 24, 2)).astype(np.float32)
ALL_VISIBLE = np.ones((1, 24), bool)


class SamplingTest(chex.TestCase):
    @chex.all_variants
    def test_matches_scipy_inside_and_outside_the_map(self):
        for order, sample in enumerate([roi.sample_nearest, roi.sample]):
            actual = self.variant(sample)(jnp.array(MAPS), POINTS)
            for row, channel in np.ndindex(2, 3):
                cells = np.moveaxis((POINTS[row, ..., ::-1] + 1) * 4.5 - 0.5, -1, 0)
                plane = MAPS[row, ..., channel]
                expected = scipy.ndimage.map_coordinates(
                    plane, cells, order=order, mode="grid-constant"
                )
                np.testing.assert_allclose(actual[row, ..., channel], expected, atol=1e-5)


def test_sampling_gradient():
    jax.test_util.check_grads(lambda maps: roi.sample(maps, POINTS), (MAPS,), 1, eps=0.1)


def test_soft_argmax_finds_a_point_between_cells():
    logits = -np.sum((crops.cell_centres(16) - [0.23, -0.41]) ** 2, axis=-1) / 0.02
    np.testing.assert_allclose(
        roi.soft_argmax(logits[None, ..., None]), [[[0.23, -0.41]]], atol=1e-3
    )


def test_a_knees_window_follows_equation_2():
    hip, knee, ankle = joints.indices(["left_hip", "left_knee", "left_ankle"], joints.SKELETON)
    points = JOINTS.copy()
    points[0, [hip, knee, ankle]] = [(0, 0), (-0.3, 0.4), (-0.3, 0.6)]
    down = roi.place_windows(points, ALL_VISIBLE).down[0, knee]
    np.testing.assert_allclose(down, (1.095 * 0.5 + 0.014) * np.array([-0.6, 0.8]), atol=1e-6)
    hidden = roi.place_windows(points, ~ALL_VISIBLE).down[0, knee]
    np.testing.assert_allclose(hidden, [0, 0.4 * np.ptp(points, axis=1).max()], atol=1e-6)


def test_limb_windows_turn_with_the_person_and_the_others_stay_upright():
    turn = np.array([[0.28, -0.96], [0.96, 0.28]], np.float32)
    before, after = (roi.place_windows(p, ALL_VISIBLE) for p in (JOINTS, JOINTS @ turn.T))
    limbs = [4, 5, 7, 8, 10, 11, *range(18, 24)]
    expected = np.asarray(roi.window_points(before, 4)) @ turn.T
    np.testing.assert_allclose(roi.window_points(after, 4)[:, limbs], expected[:, limbs], atol=1e-5)
    assert not np.delete(after.down[0, :, 0], limbs).any()


def test_an_upright_window_over_the_whole_map_copies_it():
    whole = roi.Windows(np.zeros((2, 1, 2)), np.tile([0.0, 1], (2, 1, 1)))
    np.testing.assert_allclose(roi.sample(MAPS, roi.window_points(whole, 9))[:, 0], MAPS, atol=1e-5)


def test_a_joint_is_visible_only_on_its_own_parts():
    left_hand_everywhere = np.tile(np.eye(25, dtype=np.float32)[4], (1, 8, 8, 1))
    visible = np.flatnonzero(roi.visible_joints(left_hand_everywhere, JOINTS))
    assert [joints.SKELETON[joint] for joint in visible] == ["left_wrist", "left_hand"]


def test_part_tables_are_symmetric():
    for joint, other in enumerate(joints.mirror_indices(joints.SKELETON)):
        shown = joint_tables.PARTIAL_PARTS[joint]
        assert set(parts.MIRROR[shown[shown >= 0]]) == set(joint_tables.PARTIAL_PARTS[other]) - {-1}
        assert (
            joint_tables.VISIBLE_IN[joint][parts.MIRROR] == joint_tables.VISIBLE_IN[other]
        ).all()


@pytest.mark.parametrize("window_size", [4, 8])
def test_partial_heads_are_a_grouped_convolution_on_small_and_large_windows(window_size):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2, 8, 8, 48)).astype(np.float32)
    windows = roi.Windows(*rng.uniform(-0.7, 0.7, (2, 2, 24, 2)).astype(np.float32))

    class Heads(nn.Module):
        @nn.compact
        def __call__(self, x):
            return partial_heads(self, x, windows, Settings(window_size=window_size))

    def grouped(variables, x):
        kernel, bias = (
            jnp.concatenate([variables["params"][f"partial{j}_{name}"] for j in range(24)], -1)
            for name in ("kernel", "bias")
        )
        pooled = jnp.moveaxis(roi.sample(x, roi.window_points(windows, window_size)), 1, 3)
        conv = nn.Conv(24 * 21, (3, 3), feature_group_count=24)
        maps = conv.apply({"params": {"kernel": kernel, "bias": bias}}, jax.lax.collapse(pooled, 3))
        return jnp.moveaxis(maps.reshape(*maps.shape[:3], 24, 21), 3, 1)

    shapes = jax.eval_shape(Heads().init, jax.random.key(0), features)
    variables = jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape).astype("f"), shapes)
    with jax.default_matmul_precision("highest"):
        ours, plain = (
            jax.jit(jax.grad(lambda *a, f=f: jnp.sin(f(*a)).sum(), (0, 1)))(variables, features)
            for f in (Heads().apply, grouped)
        )
    chex.assert_trees_all_close(ours, plain, atol=2e-3)
