"""Quadric-error decimation (Garland and Heckbert, 1997) that keeps a subset of the vertices.

Weights are trained for one choice of vertices, and a symmetric mesh is full of ties. So all
arithmetic is in whole numbers, which every machine does alike.
"""

import heapq
import itertools
import operator
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Int

_UNIT = 1e-5  # Metres.
_PAIRS = list(itertools.combinations_with_replacement(range(4), 2))
# Flat regions cost nothing to collapse, so a small charge on an edge's length keeps them even.
_EVENNESS = 500

Point = Sequence[int]


def decimate(
    points: Float[np.ndarray, "n 3"], faces: Int[np.ndarray, "f 3"], count: int
) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, "kept 3"]]:
    """The vertex that each has merged into, itself if it stays, and the faces that are left.

    More than `count` stay only if the mesh has more separate pieces than that.
    """
    mesh = _Mesh(np.round(np.float64(points) / _UNIT).astype(int).tolist(), faces.tolist())
    into, left = np.arange(len(points)), len(points)
    queue = [mesh.offer(a, b) for a in range(len(points)) for b in mesh.neighbours(a)]
    heapq.heapify(queue)
    while queue and left > count:
        harmful, cost, gone, kept, version = heapq.heappop(queue)
        if version != mesh.versions[gone] + mesh.versions[kept]:
            continue
        if not harmful and mesh.harms(gone, kept):  # Only as a last resort.
            heapq.heappush(queue, (True, cost, gone, kept, version))
            continue
        mesh.collapse(gone, kept)
        into[into == gone], left = kept, left - 1
        for other in mesh.neighbours(kept):
            heapq.heappush(queue, mesh.offer(kept, other))
            heapq.heappush(queue, mesh.offer(other, kept))
    alive = sorted(set().union(*mesh.around))
    return into, np.array([mesh.faces[face] for face in alive], int).reshape(-1, 3)


class _Mesh:
    def __init__(self, points: list[Point], faces: list[list[int]]) -> None:
        self.points, self.faces, self.versions = points, faces, [0] * len(points)
        self.around: list[set[int]] = [set() for _ in points]
        self._quadrics = [[0] * len(_PAIRS) for _ in points]
        self._powers = [
            [p[i] * p[j] * (1 + (i != j)) for i, j in _PAIRS] for p in ((*p, 1) for p in points)
        ]
        for number, face in enumerate(faces):
            if len(set(face)) == 3:
                normal = self._normal(face)
                plane = (*normal, -_dot(normal, points[face[0]]))
                for vertex in face:
                    self.around[vertex].add(number)
                    self._absorb(vertex, (plane[i] * plane[j] for i, j in _PAIRS))

    def neighbours(self, vertex: int) -> set[int]:
        return {other for face in self.around[vertex] for other in self.faces[face]} - {vertex}

    def offer(self, gone: int, kept: int) -> tuple[bool, int, int, int, int]:
        """A queue entry. It lapses when either vertex changes."""
        edge = _minus(self.points[gone], self.points[kept])
        cost = sum(_dot(self._quadrics[vertex], self._powers[kept]) for vertex in (gone, kept))
        cost += _dot(edge, edge) ** 3 // _EVENNESS
        return False, cost, gone, kept, self.versions[gone] + self.versions[kept]

    def harms(self, gone: int, kept: int) -> bool:
        """Whether the collapse would pinch the surface, flatten a tetrahedron or flip a face."""
        shared, ring = self.around[gone] & self.around[kept], self.neighbours(gone)
        other_ring = self.neighbours(kept)
        if len(ring & other_ring) != len(shared) or len(ring | other_ring) <= 4:
            return True
        return any(
            _dot(self._normal(face), self._normal(_replace(face, gone, kept))) <= 0
            for face in (self.faces[number] for number in self.around[gone] - shared)
        )

    def collapse(self, gone: int, kept: int) -> None:
        for number in self.around[gone] & self.around[kept]:
            for vertex in self.faces[number]:
                self.around[vertex].discard(number)
        for number in self.around[gone]:
            self.faces[number] = _replace(self.faces[number], gone, kept)
        self.around[kept], self.around[gone] = self.around[kept] | self.around[gone], set()
        self._absorb(kept, self._quadrics[gone])
        self.versions[gone] += 1
        self.versions[kept] += 1

    def _absorb(self, vertex: int, quadric: Iterable[int]) -> None:
        self._quadrics[vertex] = list(map(operator.add, self._quadrics[vertex], quadric))

    def _normal(self, face: Sequence[int]) -> Point:
        first, *others = (self.points[vertex] for vertex in face)
        (a, b, c), (x, y, z) = (_minus(point, first) for point in others)
        return b * z - c * y, c * x - a * z, a * y - b * x


def _replace(face: Sequence[int], gone: int, kept: int) -> list[int]:
    return [kept if vertex == gone else vertex for vertex in face]


def _dot(a: Point, b: Point) -> int:
    return sum(map(operator.mul, a, b))


def _minus(a: Point, b: Point) -> Point:
    return tuple(map(operator.sub, a, b))
