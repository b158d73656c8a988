"""Cuts the body into DensePose's 24 parts and flattens each with even area."""

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
import scipy.spatial
import trimesh

from smpl_jax import joints, parts

# Regions of the left half: the joints whose skin they take, the bone along which they split into
# front and back, and the direction in which v grows.
_DOWN, _OUTWARD, _FORWARD = (0, -1, 0), (1, 0, 0), (0, 0, 1)
_REGIONS = {
    "torso": ("pelvis spine1 spine2 spine3 left_collar right_collar", ("left_hip", "neck"), _DOWN),
    "left_head": ("neck head", None, _DOWN),
    "left_thigh": ("left_hip", ("left_hip", "left_knee"), _DOWN),
    "left_shin": ("left_knee", ("left_knee", "left_ankle"), _DOWN),
    "left_foot": ("left_ankle left_foot", None, _FORWARD),
    "left_upper_arm": ("left_shoulder", ("left_shoulder", "left_elbow"), _OUTWARD),
    "left_forearm": ("left_elbow", ("left_elbow", "left_wrist"), _OUTWARD),
    "left_hand": ("left_wrist left_hand", None, _FORWARD),
}


def build(
    points: np.ndarray, faces: np.ndarray, weights: np.ndarray, pivots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each face's part and its corners' UV. The second half of `faces` mirrors the first."""
    half = len(faces) // 2
    left = _label(trimesh.Trimesh(points, faces[:half], process=False), weights, pivots)
    part, uv = np.concatenate([left, parts.MIRROR[left]]), np.zeros((len(faces), 3, 2))
    for number in np.unique(left):
        region = parts.NAMES[number].removesuffix("_front").removesuffix("_back")
        uv[part == number] = _chart(points, faces[part == number], np.array(_REGIONS[region][2]))
    uv[half:] = uv[:half, ::-1] * [-1, 1] + [1, 0]
    return part, uv


def _label(mesh: trimesh.Trimesh, weights: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    members = [joints.indices(names.split(), joints.SKELETON) for names, *_ in _REGIONS.values()]
    region = np.argmax([weights[mesh.faces][..., m].sum(axis=(1, 2)) for m in members], axis=0)
    labels = np.zeros(len(mesh.faces), int)
    for index, (name, (_, bone, _)) in enumerate(_REGIONS.items()):
        chosen = region == index
        if bone is None:
            labels[chosen] = parts.NAMES.index(name)
            continue
        start, end = pivots[joints.indices(bone, joints.SKELETON)]
        axis = trimesh.util.unitize((end - start) * ([0, 1, 1] if name == "torso" else 1))
        in_front = (mesh.triangles_center[chosen] - start) @ (_FORWARD - axis * axis[2]) > 0
        front, back = (parts.NAMES.index(f"{name}_{side}") for side in ("front", "back"))
        labels[chosen] = np.where(in_front, front, back)

    # A face with two neighbours in one other part joins them, which straightens the seams.
    neighbours = [np.array(row) for row in _face_graph(mesh).tolil().rows]
    for face in np.tile(np.arange(len(labels)), 5):
        votes = np.bincount(labels[neighbours[face]])
        if votes.max() >= 2:
            labels[face] = votes.argmax()
    return labels


def _face_graph(mesh: trimesh.Trimesh) -> scipy.sparse.csr_array:
    pairs, count = mesh.face_adjacency, len(mesh.faces)
    graph = scipy.sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return graph + graph.T


def _chart(points: np.ndarray, faces: np.ndarray, v_direction: np.ndarray) -> np.ndarray:
    """UV of each corner. Loose pieces, such as an eyeball, borrow the nearest vertex's."""
    graph = _face_graph(trimesh.Trimesh(points, faces, process=False))
    _, piece = scipy.sparse.csgraph.connected_components(graph)
    used, local = np.unique(faces[piece == np.bincount(piece).argmax()], return_inverse=True)
    disc = trimesh.Trimesh(points[used], local.reshape(-1, 3), process=False)
    if disc.euler_number != 1:
        raise ValueError(f"The part round {disc.centroid} is not a disc.")
    flat = _flatten(disc)
    area = _at_vertices(disc, disc.area_faces)
    trend = np.sum(flat * area * ((disc.vertices - disc.centroid) @ v_direction))
    flat = flat * 1j * abs(trend) / trend
    nearest = flat[scipy.spatial.KDTree(disc.vertices).query(points[faces])[1]]
    return (np.stack([nearest.real, nearest.imag], axis=-1) + 1) / 2


def _flatten(disc: trimesh.Trimesh) -> np.ndarray:
    """Map to the unit circle, as complex numbers, with no flipped triangle.

    Mean-value weights (Floater, 2003) alone crush fingers and toes. Weakening the pull of crowded
    vertices (Yoshizawa et al., 2004) evens the areas and keeps the weights positive.
    """
    edges = set(map(tuple, disc.edges.tolist()))
    following = {start: end for start, end in edges if (end, start) not in edges}
    rim = [min(following)]
    while following[rim[-1]] != rim[0]:
        rim.append(following[rim[-1]])
    steps = np.linalg.norm(disc.vertices[rim] - disc.vertices[np.roll(rim, 1)], axis=1)
    count = len(disc.vertices)
    fixed = np.zeros(count, complex)
    fixed[rim] = np.exp(2j * np.pi * np.cumsum(steps) / steps.sum())

    rows = np.tile(disc.faces, 2).ravel()
    columns = disc.faces[:, [1, 2, 0, 2, 0, 1]].ravel()
    lengths = np.linalg.norm(disc.vertices[rows] - disc.vertices[columns], axis=1)
    pull = np.tile(np.tan(disc.face_angles / 2), 2).ravel() / lengths * ~np.isin(rows, rim)
    for _ in range(300):
        share = pull / np.maximum(np.bincount(rows, pull)[rows], 1e-300)
        averaging = scipy.sparse.csc_array((share, (rows, columns)), (count, count))
        system = scipy.sparse.eye_array(count, dtype=complex) - averaging
        flat = scipy.sparse.linalg.spsolve(system.tocsc(), fixed)
        a, b, c = flat[disc.faces].T
        flat_area = _at_vertices(disc, np.abs((np.conj(b - a) * (c - a)).imag))
        room = flat_area / _at_vertices(disc, disc.area_faces)
        pull = share * room[columns] ** 0.1
    return flat


def _at_vertices(mesh: trimesh.Trimesh, per_face: np.ndarray) -> np.ndarray:
    return np.bincount(mesh.faces.ravel(), np.repeat(per_face, 3))
