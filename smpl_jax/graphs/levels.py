"""A mesh's graph at ever coarser levels, and the operators between them (Ranjan et al., 2018)."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Array, Float, Int

from smpl_jax import safe_arrays
from smpl_jax.body import Body
from smpl_jax.errors import InputError
from smpl_jax.graphs.decimation import decimate
from smpl_jax.graphs.sparse import Sparse

_FACTOR = 4


class Level(NamedTuple):
    """One coarser graph.

    Attributes:
        adjacency: Averages each node with its neighbours.
        down: Picks this level's nodes from those of the level above.
        up: Interpolates the level above from this one.
    """

    adjacency: Sparse
    down: Sparse
    up: Sparse


class Hierarchy(NamedTuple):
    """The levels below a mesh, finest first: 1723 and 431 nodes for SMPL's 6890."""

    levels: tuple[Level, ...]

    def down(self, vertices: Float[Array, "*b vertices c"], to: int = 0) -> Array:
        """Values on the mesh, at `levels[to]`."""
        for level in self.levels[: to + 1]:
            vertices = level.down @ vertices
        return vertices

    def up(self, nodes: Float[Array, "*b nodes c"], start: int = 0) -> Array:
        """Values at `levels[start]`, on the mesh."""
        for level in reversed(self.levels[: start + 1]):
            nodes = level.up @ nodes
        return nodes


def adjacency(faces: Int[np.ndarray, "faces 3"], count: int) -> Sparse:
    """The matrix that averages each of `count` vertices with its neighbours."""
    starts, ends = np.ravel(faces), np.roll(faces, 1, axis=1).ravel()
    return _averaging(scipy.sparse.coo_array((np.ones(len(ends)), (starts, ends)), (count, count)))


def hierarchy(body: Body, levels: int = 2) -> Hierarchy:
    """Each level keeps a quarter of the nodes. A body gives the same nodes on every machine."""
    points, faces, found = np.asarray(body.template, float), np.asarray(body.faces), []
    for _ in range(levels):
        into, faces = decimate(points, faces, -(-len(points) // _FACTOR))
        kept, owners = np.unique(into, return_inverse=True)
        faces = np.searchsorted(kept, faces)
        down = scipy.sparse.eye_array(len(points), format="csr")[kept]
        up = _interpolation(points, points[kept], faces, owners)
        found.append(Level(adjacency(faces, len(kept)), Sparse.of(down), Sparse.of(up)))
        points = points[kept]
    return Hierarchy(tuple(found))


def load_hierarchy(path: str | Path) -> Hierarchy:
    """Read GraphCMR's `mesh_downsampling.npz`, which is for SMPL. Its pickles run no code."""
    entries = safe_arrays.read(Path(path), only=("A", "D", "U"))
    try:
        links, downs, ups = (list(map(_coo, safe_arrays.to_list(entries[key]))) for key in "ADU")
        found = []
        for above, own, down, up in zip(links[:-1], links[1:], downs, ups, strict=True):
            if not down.shape == up.shape[::-1] == (own.shape[0], above.shape[0]):
                raise ValueError(f"D is {down.shape} and U is {up.shape}")
            found.append(Level(_averaging(own), Sparse.of(down), Sparse.of(up)))
        return Hierarchy(tuple(found))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} does not hold lists of sparse matrices called A, D and U that fit together "
            f"({error}). Give GraphCMR's mesh_downsampling.npz."
        ) from error


def _coo(entry: Any) -> scipy.sparse.coo_array:
    shape, places, values = safe_arrays.to_coordinates(entry)
    return scipy.sparse.coo_array((values, places), shape)


def _averaging(links: scipy.sparse.sparray) -> Sparse:
    joined = (links + links.T + scipy.sparse.eye_array(links.shape[0])).astype(bool)
    return Sparse.of(joined / joined.sum(axis=1)[:, None])


def _interpolation(
    points: np.ndarray, nodes: np.ndarray, faces: np.ndarray, owners: np.ndarray
) -> scipy.sparse.coo_array:
    """Each point from the nearest triangle at its own node, so never from another limb."""
    faces = np.vstack([np.arange(len(nodes)).repeat(3).reshape(-1, 3), faces])  # For lone nodes.
    corners = (np.ones(faces.size), (faces.ravel(), np.arange(faces.size) // 3))
    point, face = scipy.sparse.csr_array(corners)[owners].nonzero()
    triangles = nodes[faces[face]] - points[point, None]
    # The mix of the corners that is nearest the point, with any negative share then cut off.
    gram = triangles @ triangles.mT + 1e-12 * np.eye(3)
    shares = np.linalg.solve(gram, np.ones(3))
    shares = np.maximum(shares / shares.sum(axis=1, keepdims=True), 0)
    shares /= shares.sum(axis=1, keepdims=True)
    # Rounded, so that the first of two equally near triangles wins everywhere.
    misses = np.linalg.norm(np.einsum("nk,nkc->nc", shares, triangles), axis=1).round(7)
    order = np.lexsort((face, misses, point))
    best = order[np.unique(point[order], return_index=True)[1]]
    places = (point[best].repeat(3), faces[face[best]].ravel())
    return scipy.sparse.coo_array((shares[best].ravel(), places), (len(points), len(nodes)))
