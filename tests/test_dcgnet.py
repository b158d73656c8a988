import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse.csgraph
import scipy.special

import smpl_jax
from dcgnet_jax import RefinerSettings, completion, hints
from dcgnet_jax.graph_layers import GraphAttention, NormRelu
from dcgnet_jax.losses import completion_losses
from dcgnet_jax.meshes import Shot, rooted
from dcgnet_jax.network import Completed
from dcgnet_jax.refiner import Refiner
from hmr_core import refining
from hmr_core.example import stack
from hmr_core.layers import Layers
from hmr_core.losses import true_mesh
from hmr_core.method import Geometry
from hmr_core.prediction import LANDMARKS, Landmarks, Prediction, landmarks_of
from smpl_jax import cameras, graphs, prior

SMALL = RefinerSettings(level=2, width=16, blocks=1, fused=8)
KEYS = jax.random.split(jax.random.key(0), 8)
MASKED = 13  # 200 of 1,723, among 108.


@pytest.fixture(scope="module")
def geometry(body):
    return Geometry(body, graphs.hierarchy(body, 4))


@pytest.fixture(scope="module")
def neighbours(geometry):
    return geometry.graphs.levels[2].adjacency


@pytest.fixture(scope="module")
def truth(people, body):
    batch = stack(people)
    return batch, jax.jit(true_mesh)(batch, body)


def scrambled(variables):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype("f"), variables)


def refine(params, nodes, holes, geometry):
    inputs = (nodes, holes, jnp.ones((len(nodes), 1)), nodes[..., :0], geometry)
    if params is None:
        return Refiner(Layers(), SMALL).init(KEYS[0], *inputs)
    return Refiner(Layers(), SMALL).apply(params, *inputs)


class TestLayers(chex.TestCase):
    X = np.random.default_rng(0).normal(1, 2, (2, 7, 16)).astype("f")

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_norm_is_flaxs_group_norm(self):
        oracle = nn.GroupNorm(2, epsilon=1e-5)
        params = scrambled(jax.eval_shape(oracle.init, KEYS[0], self.X))
        ours = self.variant(NormRelu().apply)(params, self.X)
        np.testing.assert_allclose(ours, np.maximum(oracle.apply(params, self.X), 0), atol=1e-5)

    @chex.variants(with_jit=True, without_jit=True)
    def test_attention_is_a_softmax_over_each_nodes_neighbours(self):
        links = (np.random.default_rng(1).random((7, 7)) < 0.4) | np.eye(7, dtype=bool)
        kernel = np.random.default_rng(2).normal(0, 0.2, (16, 2)).astype("f")
        params = {"params": {"scores": {"kernel": kernel}}}
        ours = self.variant(GraphAttention().apply)(params, self.X, graphs.Sparse.of(1.0 * links))
        for node, row in enumerate(links):
            scores = self.X[:, [node]] @ kernel[:, 0] + self.X[:, row] @ kernel[:, 1]
            shares = scipy.special.softmax(np.maximum(scores, 0.2 * scores), axis=-1)
            expected = np.maximum(np.einsum("bn,bnc->bc", shares, self.X[:, row]), 0)
            np.testing.assert_allclose(ours[:, node], expected, atol=1e-5)


def test_holes_are_counted_exactly_and_patches_hang_together(neighbours):
    links, pieces = np.asarray(neighbours.dense()), []
    for rounds in (0, 6):
        settings = RefinerSettings(patches=rounds)
        holes = np.asarray(
            jax.jit(completion.draw_holes, static_argnums=2)(KEYS, neighbours, settings)
        )
        assert (holes.sum(axis=1) == MASKED).all() and len(np.unique(holes, axis=0)) == len(KEYS)
        count = scipy.sparse.csgraph.connected_components
        pieces.append(sum(count(links[row][:, row])[0] for row in holes))
    assert pieces[1] < pieces[0] / 2


def test_masked_values_cannot_reach_the_output(geometry, truth):
    nodes = np.array(geometry.graphs.down(truth[1].vertices, 2))
    holes = np.random.default_rng(0).random(nodes.shape[:2]) < 0.3
    params = scrambled(jax.eval_shape(refine, None, nodes, holes, geometry))
    plain, spoilt, moved = (
        jax.jit(refine)(params, x, holes, geometry)
        for x in (nodes, np.where(holes[..., None], np.nan, nodes), nodes + 0.1 * ~holes[..., None])
    )
    chex.assert_trees_all_equal(plain, spoilt)
    assert np.abs(moved[0] - plain[0])[holes].mean() > 0.01


@pytest.mark.slow
def test_completion_learns_to_beat_the_neighbours_mean(geometry, neighbours):
    optimizer, poses = optax.adam(optax.cosine_decay_schedule(1e-2, 400)), prior.load()

    @jax.jit
    def task(number):
        keys = jax.random.split(jax.random.key(number), 16)
        pose = jax.vmap(prior.sample, (None, 0))(poses, keys)
        mesh = smpl_jax.forward(geometry.body, pose, jnp.zeros(10))
        return geometry.graphs.down(mesh.vertices, 2), completion.draw_holes(
            keys, neighbours, SMALL
        )

    @jax.jit
    def step(params, state, nodes, holes):
        def loss(params):
            completed = Completed(holes, nodes, refine(params, nodes, holes, geometry)[0], nodes)
            return completion_losses(completed)["completion"].mean()

        updates, state = optimizer.update(jax.grad(loss)(params), state)
        return optax.apply_updates(params, updates), state

    params = jax.jit(refine)(None, *task(0), geometry)
    state = optimizer.init(params)
    for number in range(400):
        params, state = step(params, state, *task(number))

    nodes, holes = jax.device_get(task(10_000))
    left = (np.asarray(neighbours.dense()) > 0) * ~holes[:, None]
    guesses = left @ nodes / left.sum(-1, keepdims=True), refine(params, nodes, holes, geometry)[0]
    by_mean, by_network = (np.linalg.norm(x - nodes, axis=-1)[holes].mean() for x in guesses)
    assert by_network < 0.9 * by_mean
    learnt = params["params"]["adjacency2"][neighbours.dense() == 0]
    assert 0.2 < np.mean(learnt < 0) < 0.8


def test_a_meshs_surface_gives_its_joints_and_keypoints(truth, body):
    mesh = truth[1]
    found = smpl_jax.regress(body, mesh.vertices)
    for ours, true in zip(found[1:], mesh[1:], strict=True):
        assert np.linalg.norm(ours - true, axis=-1).mean() < 0.015


def test_rooting_leaves_the_picture_where_it_is(truth):
    batch, mesh = truth
    moved = smpl_jax.Posed(*(points + np.array([0.1, -0.2, 0.3]) for points in mesh))
    shot = rooted(moved, jnp.asarray(batch.camera))
    np.testing.assert_allclose(shot.mesh.vertices, mesh.vertices, atol=1e-6)
    before = cameras.weak_perspective(moved.joints, batch.camera)
    np.testing.assert_allclose(
        cameras.weak_perspective(shot.mesh.joints, shot.camera), before, atol=1e-6
    )


def test_a_missed_wrist_is_told_to_its_own_forearm_alone(geometry, truth):
    batch, mesh = truth
    points = landmarks_of(mesh)
    wanted = points.at[:, LANDMARKS.index("left_wrist"), 1].add(0.1)
    flat = cameras.weak_perspective(wanted, batch.camera)
    seen = Landmarks(flat, wanted[..., 2], jnp.ones(points.shape[:2]))
    told = jax.jit(hints.misses, static_argnums=3)(seen, Shot(mesh, batch.camera), geometry, 1)
    x = np.asarray(geometry.graphs.down(geometry.body.template, 1))[:, 0]
    elbow = geometry.body.joint_basis[0, LANDMARKS.index("left_elbow"), 0]
    assert 0.06 < told[0, :, 1].max() < 0.1 and np.abs(told[:, x < elbow - 0.1, :3]).max() < 1e-3


def test_a_free_mesh_gets_the_pose_and_betas_of_its_body(truth, body):
    batch, mesh = truth
    rough = batch.pose + np.random.default_rng(0).normal(0, 0.1, batch.pose.shape).astype("f")
    start = Prediction(mesh.vertices, mesh.keypoints, batch.camera, rough, 0 * batch.betas)
    free = Prediction(mesh.vertices, mesh.keypoints, jnp.asarray(batch.camera), extractor=start)
    fitted = jax.jit(refining.with_parameters)(free, refining.knowledge(body))
    again = true_mesh(batch._replace(pose=fitted.pose, betas=fitted.betas), body)
    assert np.linalg.norm(again.keypoints - mesh.keypoints, axis=-1).mean() < 0.015
    ours, true = (cameras.weak_perspective(x.keypoints, x.camera) for x in (fitted, free))
    assert np.abs(ours - true).mean() < 0.005
