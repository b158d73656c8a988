"""Thins a symmetric mesh onto a subset of its own vertices, so shapes and weights carry over."""

import heapq

import numpy as np
import trimesh

# Weight of an edge's length (to the fourth power) in its cost. It spares the long edges of flat
# regions, which have no error at rest but must bend.
_EVENNESS = 0.002


def decimate(
    points: np.ndarray, faces: np.ndarray, mirror: np.ndarray, vertex_count: int
) -> np.ndarray:
    """Faces on `vertex_count` of the vertices: the left half's, then their mirror images."""
    half = _HalfMesh(points, faces[(points[faces, 0] > 0).any(axis=1)], points[:, 0] == 0)
    excess = len(np.unique(faces)) - vertex_count
    while excess:
        _, source, target = heapq.heappop(half.queue)
        removed = 1 if half.on_midline[source] else 2
        # The midline gives up a vertex only to make the count even.
        wanted = excess % 2 == 1 if half.on_midline[source] else excess > 1
        if wanted and half.collapse(source, target):
            excess -= removed
    left = half.faces[sorted(set().union(*half.faces_at))]
    return np.concatenate([left, mirror[left][:, ::-1]])


class _HalfMesh:
    """Half-edge collapses in order of quadric error (Garland and Heckbert, 1997)."""

    def __init__(self, points: np.ndarray, faces: np.ndarray, on_midline: np.ndarray) -> None:
        self.points, self.faces, self.on_midline = points, faces.copy(), on_midline
        mesh = trimesh.Trimesh(points, faces, process=False)
        offsets = -np.sum(mesh.face_normals * mesh.triangles[:, 0], axis=1)
        planes = np.column_stack([mesh.face_normals, offsets])
        self.quadrics = np.zeros((len(points), 4, 4))
        areas = mesh.area_faces
        np.add.at(self.quadrics, faces, np.einsum("f,fa,fb->fab", areas, planes, planes)[:, None])
        self.faces_at = [set(row[row >= 0].tolist()) for row in mesh.vertex_faces]
        self.queue: list[tuple[float, int, int]] = []
        self.costs: dict[tuple[int, int], float] = {}
        for vertex in np.unique(faces).tolist():
            self._offer_edges(vertex)

    def collapse(self, source: int, target: int) -> bool:
        """Merge `source` into `target`, unless that is stale or would fold or pinch the mesh."""
        shared = self.faces_at[source] & self.faces_at[target]
        common = self._neighbours(source) & self._neighbours(target)
        if len(shared) != (1 if self.on_midline[source] else 2) or len(common) != len(shared):
            return False
        if self.queue and self.costs[source, target] > self.queue[0][0]:
            return False
        # A new edge between midline vertices would coincide with its own mirror image.
        gained = list(self._neighbours(source) - common - {target})
        if self.on_midline[target] and self.on_midline[gained].sum() > self.on_midline[source]:
            return False
        moved = sorted(self.faces_at[source] - shared)
        after = np.where(self.faces[moved] == source, target, self.faces[moved])
        if (np.sum(self._normals(self.faces[moved]) * self._normals(after), axis=1) < 0.6).any():
            return False
        self.faces[moved] = after
        self.faces_at[target] |= self.faces_at[source]
        self.faces_at[source] = set()
        for vertex in (target, *common):
            self.faces_at[vertex] -= shared
        self.quadrics[target] += self.quadrics[source]
        self._offer_edges(target)
        return True

    def _offer_edges(self, vertex: int) -> None:
        for other in self._neighbours(vertex):
            quadric = self.quadrics[vertex] + self.quadrics[other]
            stretch = _EVENNESS * np.sum((self.points[vertex] - self.points[other]) ** 2) ** 2
            for source, target in ((vertex, other), (other, vertex)):
                point = np.append(self.points[target], 1)
                self.costs[source, target] = cost = float(point @ quadric @ point + stretch)
                heapq.heappush(self.queue, (cost, source, target))

    def _neighbours(self, vertex: int) -> set[int]:
        return set(self.faces[list(self.faces_at[vertex])].ravel().tolist()) - {vertex}

    def _normals(self, faces: np.ndarray) -> np.ndarray:
        return trimesh.util.unitize(trimesh.triangles.cross(self.points[faces]))
