import re

import chex
import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import smpl_jax
from tests.support import PARENTS, random_model

RNG = np.random.default_rng(0)
POSE, BETAS = RNG.normal(0, 0.7, (37, 24, 3)), RNG.normal(size=(37, 10))


def plain_smpl(model, pose, betas):
    rotations = Rotation.from_rotvec(pose).as_matrix()
    shaped = model["v_template"] + model["shapedirs"] @ betas
    rest = model["J_regressor"] @ shaped
    points = shaped + model["posedirs"] @ (rotations[1:] - np.eye(3)).ravel()
    turns, joints = [rotations[0]], [rest[0]]
    for joint, parent in list(enumerate(PARENTS))[1:]:
        turns.append(turns[parent] @ rotations[joint])
        joints.append(joints[parent] + turns[parent] @ (rest[joint] - rest[parent]))
    moved = [(points - rest[j]) @ turns[j].T + joints[j] for j in range(24)]
    return np.einsum("vj,jvc->vc", model["weights"], moved), np.array(joints)


@pytest.fixture(scope="module")
def model_and_body(tmp_path_factory):
    model, path = random_model(vertices=6890), tmp_path_factory.mktemp("body") / "body.npz"
    np.savez(path, **model)
    return model, smpl_jax.load(path)


@pytest.mark.parametrize("count", [2, 37], ids=["at_once", "in_groups"])
def test_values_and_gradients_match_a_plain_implementation(model_and_body, count):
    model, body = model_and_body
    pose, betas = POSE[:count], BETAS[:count]
    posed, pull = jax.vjp(lambda *x: smpl_jax.forward(body, *x)[:2], pose, betas)
    weights = [RNG.normal(size=x.shape).astype(np.float32) / x.shape[1] for x in posed]
    gradients = pull(tuple(weights))
    for row in (0, count - 1):
        for actual, expected in zip(posed, plain_smpl(model, pose[row], betas[row]), strict=True):
            np.testing.assert_allclose(actual[row], expected, atol=1e-5)
        along = RNG.normal(size=(24, 3)), RNG.normal(size=10)
        ahead, behind = (
            plain_smpl(model, pose[row] + step * along[0], betas[row] + step * along[1])
            for step in (1e-6, -1e-6)
        )
        slope = sum(
            np.sum((a - b) * w[row]) for a, b, w in zip(ahead, behind, weights, strict=True)
        )
        actual = sum(np.sum(g[row] * d) for g, d in zip(gradients, along, strict=True))
        assert actual == pytest.approx(slope / 2e-6, abs=1e-5)


class ForwardTest(chex.TestCase):
    @chex.all_variants
    def test_batch_axes_are_free_and_broadcast(self):
        body = smpl_jax.load()
        grid = self.variant(smpl_jax.forward)(body, POSE[:2, None], BETAS[:3])
        assert grid.vertices.shape == (2, 3, 6890, 3)
        single = smpl_jax.forward(body, POSE[1], BETAS[2])
        chex.assert_trees_all_close(jax.tree.map(lambda x: x[1, 2], grid), single, atol=2e-6)


def test_an_empty_batch_gives_empty_results(body):
    assert smpl_jax.forward(body, POSE[:0], BETAS[:0]).vertices.shape == (0, 6890, 3)


def test_joints_only_path_agrees_and_never_skins_the_mesh(body):
    full, joints = smpl_jax.forward(body, POSE, BETAS), smpl_jax.forward_joints(body, POSE, BETAS)
    chex.assert_trees_all_close(tuple(joints), full[1:], atol=1e-6)
    assert "6890]" in smpl_jax.forward.lower(body, POSE, BETAS).compile().as_text()
    assert "6890]" not in smpl_jax.forward_joints.lower(body, POSE, BETAS).compile().as_text()


def test_every_product_asks_for_full_precision(body):
    def total(pose, betas):
        return sum(points.sum() for points in smpl_jax.forward(body, pose, betas))

    with jax.default_matmul_precision("bfloat16"):
        program = jax.jit(jax.grad(total, (0, 1))).lower(POSE, BETAS).as_text()
    products = re.findall(r"stablehlo.dot_general.*", program)
    assert products
    assert all("[HIGHEST, HIGHEST]" in product for product in products)


def test_a_flat_pose_is_refused_with_the_shape_to_use(body):
    with pytest.raises(smpl_jax.InputError, match=r"\(\.\.\., 24, 3\)"):
        smpl_jax.forward(body, np.zeros(72), np.zeros(10))
