import hashlib
import os
import pickle

import chex
import jax
import numpy as np
import pytest
import scipy.sparse

import smpl_jax
from smpl_jax import InputError, graphs, prior
from tests.support import DATA

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(9, 6)) * (RNG.random((9, 6)) < 0.4) * (np.arange(6) != 2)
MATRIX[4] = 0


@pytest.fixture(scope="module")
def hierarchy(body):
    return graphs.hierarchy(body)


class ProductTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_values_and_gradients_are_the_dense_products(self):
        matrix = graphs.Sparse.of(scipy.sparse.csc_array(MATRIX))
        np.testing.assert_allclose(matrix.dense(), MATRIX, atol=1e-6)
        for own, other in (((), ()), ((), (2, 3)), ((3,), (2, 3)), ((3,), ())):
            values = RNG.normal(size=(*own, *matrix.columns.shape)).astype("f")
            x, weights = (RNG.normal(size=(*other, n, 5)).astype("f") for n in (6, 9))

            def run(form, values=values, x=x, weights=weights):
                def total(values, x):
                    return (weights * (form(matrix.with_values(values)) @ x)).sum()

                return self.variant(jax.value_and_grad(total, (0, 1)))(values, x)

            with jax.default_matmul_precision("highest"):
                expected = run(graphs.Sparse.dense)
            chex.assert_trees_all_close(run(lambda sparse: sparse), expected, atol=1e-4)


def test_the_wrong_number_of_nodes_is_refused():
    with pytest.raises(InputError, match=r"\(\.\.\., 6, c\)"):
        graphs.Sparse.of(MATRIX) @ np.zeros((9, 3))


def test_adjacency_averages_a_vertex_with_its_neighbours():
    expected = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 0], [1, 1, 1, 1, 0], [0, 1, 1, 1, 0]])
    expected = np.vstack([expected, [0, 0, 0, 0, 1]])
    found = graphs.adjacency(np.array([[0, 1, 2], [2, 1, 3]]), 5).dense()
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-6)


def test_levels_are_closed_surfaces_of_a_quarter_the_size(hierarchy):
    assert [level.down.shape for level in hierarchy.levels] == [(1723, 6890), (431, 1723)]
    for level in hierarchy.levels:
        nodes = level.down.shape[0]
        # Euler's formula for three closed pieces: the body and its eyes.
        assert (level.adjacency.used.sum() - nodes) / 2 == 3 * (nodes - 6)
        assert level.up.values.min() >= 0
        np.testing.assert_allclose(level.up.values.sum(axis=1), 1, atol=1e-5)
        np.testing.assert_allclose(level.down @ level.up.dense(), np.eye(nodes), atol=1e-3)


def test_the_nodes_never_change_since_weights_depend_on_them(hierarchy):
    kept = b"".join(np.asarray(level.down.columns, "<i4").tobytes() for level in hierarchy.levels)
    assert hashlib.sha256(kept).hexdigest()[:12] == "44da8de22208"


@pytest.mark.parametrize(("level", "mean", "worst"), [(0, 0.003, 0.05), (1, 0.01, 0.09)])
def test_a_posed_mesh_survives_going_down_and_up(hierarchy, body, level, mean, worst):
    pose = prior.sample(prior.load(), jax.random.key(0))
    vertices = smpl_jax.forward(body, pose, np.ones(10)).vertices
    errors = np.linalg.norm(hierarchy.up(hierarchy.down(vertices, level), level) - vertices, axis=1)
    assert errors.mean() < mean and errors.max() < worst


def test_a_body_of_random_triangles_has_a_hierarchy_too():
    tangled = smpl_jax.load(DATA / "protocol2_300_betas.pkl")
    hierarchy = graphs.hierarchy(tangled)
    assert hierarchy.levels[0].down.shape == (12, 48)
    np.testing.assert_allclose(hierarchy.up(hierarchy.down(np.ones((48, 1), "f"), 1), 1), 1, 1e-5)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def write_graphcmr(path, **changes):
    """The layout of mesh_downsampling.npz, whose M names classes that must not be loaded."""
    ring = [2 * np.roll(np.eye(n), 1, axis=0) + 2 * np.roll(np.eye(n), -1, axis=0) for n in (9, 6)]
    lists = {"A": ring, "D": [np.eye(9)[:6]], "U": [MATRIX]} | changes
    members = {k: [scipy.sparse.csc_matrix(x) for x in v] for k, v in lists.items()}
    arrays = {k: np.fromiter(v, object) for k, v in (members | {"M": [Trap()]}).items()}
    np.savez(path, **arrays)
    return path


def test_graphcmrs_file_loads_without_running_its_pickles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (level,) = graphs.load_hierarchy(write_graphcmr(tmp_path / "mesh.npz")).levels
    np.testing.assert_allclose(level.up.dense(), MATRIX, atol=1e-6)
    np.testing.assert_array_equal(level.down.dense(), np.eye(9)[:6])
    np.testing.assert_allclose(level.adjacency.dense()[0], np.array([1, 1, 0, 0, 0, 1]) / 3, 1e-6)
    assert not (tmp_path / "sprung").exists()


def test_other_files_are_refused_by_name(tmp_path):
    np.savez(tmp_path / "plain.npz", A=np.eye(3))
    (tmp_path / "code.pkl").write_bytes(pickle.dumps({"A": Trap()}))
    for path in (write_graphcmr(tmp_path / "odd.npz", U=[MATRIX.T]), *tmp_path.glob("[pc]*")):
        with pytest.raises(InputError, match=path.name):
            graphs.load_hierarchy(path)
