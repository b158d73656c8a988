"""Samples adults from Anny and brings them to SMPL's skeleton, axes and T-pose."""

import dataclasses
import re

import anny
import numpy as np
import torch
import trimesh
from anny.paths import get_anny_root_dir
from anny.shape_distribution import SimpleShapeDistribution
from scipy.spatial.transform import Rotation

from smpl_jax import joints
from smpl_jax.bvh import COLLAR_SHARE

REFLECT = np.array([-1.0, 1.0, 1.0])

# For each joint: the bones whose heads place it, and a pattern for those whose skin it takes.
_BONES = {
    "pelvis": (["spine04"], "root|pelvis|spine0[45]"),
    "spine1": (["spine03"], "spine03"),
    "spine2": (["spine02"], "spine02"),
    "spine3": (["spine01"], "spine01"),
    "neck": (["neck01"], "neck0[12]"),
    "head": (["neck03"], "neck03|head|eye"),
    "hip": (["upperleg01"], "upperleg"),
    "knee": (["lowerleg01"], "lowerleg"),
    "ankle": (["foot"], "foot"),
    "foot": (["toe1-1", "toe3-1"], "toe"),
    "collar": (["clavicle", "shoulder01"], "clavicle|shoulder"),
    "shoulder": (["upperarm01"], "upperarm"),
    "elbow": (["lowerarm01"], "lowerarm"),
    "wrist": (["wrist"], "wrist|metacarpal|finger1"),
    "hand": (["finger3-1"], "finger[2-5]"),
}


@dataclasses.dataclass(frozen=True)
class Population:
    """Exactly symmetric bodies on Anny's mesh, with the pelvis at the origin."""

    vertices: np.ndarray  # (people, vertices, 3)
    joints: np.ndarray  # (people, 24, 3)
    faces: np.ndarray
    weights: np.ndarray  # (vertices, 24)
    mirror: np.ndarray  # Each vertex's counterpart.
    landmarks: dict[str, np.ndarray]  # (people, 3) for each of COCO's face points.


def sample(count: int, seed: int) -> Population:
    """Draw people aged 18 to 75 from Anny's calibrated distribution."""
    torch.manual_seed(seed)
    # Anny's own topology only: its `smpl` and `smplx` ones download non-commercial files.
    model = anny.Anny(topology="anny", local_changes="default", skinning_method="lbs")
    ages = torch.distributions.Uniform(*torch.tensor([18.0, 75.0], dtype=model.dtype))
    _, phenotypes = SimpleShapeDistribution(model, ages).sample(count)
    measures = [label for label in model.local_change_labels if label.startswith("measure-")]
    changes = {label: 0.2 * torch.randn(count, dtype=model.dtype) for label in measures}
    rest = model(phenotype_kwargs=phenotypes, local_changes_kwargs=changes)

    placing, skinning = _bone_maps(model.bone_labels)
    mirror, skeleton_mirror = _vertex_mirror(model), joints.mirror_indices(joints.SKELETON)
    shares = model.vertex_bone_weights.numpy()[..., None]
    weights = (skinning[model.vertex_bone_indices.numpy()] * shares).sum(axis=1)
    weights = (weights + weights[mirror][:, skeleton_mirror]) / 2
    vertices = _symmetric(_upright(rest["rest_vertices"]), mirror)
    pivots = _symmetric(placing @ _upright(rest["rest_bone_heads"]), skeleton_mirror)
    posed = [_t_pose(*person, weights) for person in zip(vertices, pivots, strict=True)]
    vertices, pivots = map(np.stack, zip(*posed, strict=True))
    vertices = _symmetric(vertices, mirror)  # Again, so that the midline is exactly x = 0.
    faces = _without_tongue(vertices[0], model.faces.numpy())

    face = anny.KeypointsRegressor.coco(model, list(joints.COCO[:5]))
    points = (face.regression_weights.numpy() @ vertices).swapaxes(0, 1)
    landmarks = dict(zip(face.labels, points, strict=True))
    return Population(vertices, pivots, faces, weights, mirror, landmarks)


def _bone_maps(bones: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Matrices that take bone heads (24, bones) and bone weights (bones, 24) to joints."""
    placing, skinning = np.zeros((24, len(bones))), np.zeros((len(bones), 24))
    for joint, name in enumerate(joints.SKELETON):
        side, _, kind = name.rpartition("_")
        suffix = f".{side[0].upper()}" if side else ""
        heads, pattern = _BONES[kind]
        placing[joint, [bones.index(head + suffix) for head in heads]] = 1 / len(heads)
        skinning[:, joint] = [bool(re.match(pattern, b)) and b.endswith(suffix) for b in bones]
    return placing, skinning


def _vertex_mirror(model: anny.Anny) -> np.ndarray:
    table = get_anny_root_dir() / "data/mpfb2/mesh_metadata/hm08.mirror"
    counterpart = dict(np.loadtxt(table, usecols=(0, 1), dtype=int).tolist())
    base = model.base_mesh_vertex_indices.tolist()
    position = {vertex: index for index, vertex in enumerate(base)}
    return np.array([position[counterpart[vertex]] for vertex in base])


def _symmetric(points: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    return (points + points[:, mirror] * REFLECT) / 2


def _upright(points: torch.Tensor) -> np.ndarray:
    return points.numpy()[..., [0, 2, 1]] * [1, 1, -1]  # Anny is z-up and faces -y.


def _without_tongue(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Drop the one loose piece that crosses the midline; the eyeballs stay."""
    piece = trimesh.graph.connected_component_labels(trimesh.geometry.faces_to_edges(faces))
    tongue = min(set(piece[vertices[:, 0] == 0]), key=np.bincount(piece).__getitem__)
    return faces[piece[faces[:, 0]] != tongue]


def _t_pose(
    vertices: np.ndarray, pivots: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Level the arms, with the elbow's hinge vertical, and bring the legs under the hips."""
    at = dict(zip(joints.SKELETON, pivots, strict=True))
    upper, lower = at["left_elbow"] - at["left_shoulder"], at["left_wrist"] - at["left_elbow"]
    hinge, leg = np.cross(lower, upper), at["left_ankle"] - at["left_hip"]

    def level(bone: np.ndarray) -> Rotation:
        return Rotation.align_vectors(np.eye(3)[:2], [bone, hinge], weights=[np.inf, 1])[0]

    turns = {
        "hip": Rotation.from_euler("z", -np.arctan2(leg[0], -leg[1])),
        "ankle": Rotation.identity(),
        "collar": Rotation.from_euler("z", COLLAR_SHARE * np.arctan2(-upper[1], upper[0])),
        "shoulder": level(upper),
        "elbow": level(lower),
        "wrist": level(at["left_hand"] - at["left_wrist"]),
    }
    rotations, moved = np.tile(np.eye(3), (24, 1, 1)), np.zeros((24, 3))
    for joint, (name, parent) in enumerate(zip(joints.SKELETON, joints.PARENTS, strict=True)):
        side, _, kind = name.rpartition("_")
        if parent >= 0:
            flip = np.outer(REFLECT, REFLECT) if side == "right" else 1
            rotations[joint] = (
                turns[kind].as_matrix() * flip if kind in turns else rotations[parent]
            )
            moved[joint] = moved[parent] + rotations[parent] @ (pivots[joint] - pivots[parent])
    shifts = moved - np.einsum("jab,jb->ja", rotations, pivots)
    blended = (weights @ rotations.reshape(24, 9)).reshape(-1, 3, 3)
    return np.einsum("vab,vb->va", blended, vertices) + weights @ shifts, moved
