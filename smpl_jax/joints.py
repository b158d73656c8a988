"""Named joint sets. Everything is mapped by name, because index tables swap sides silently."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from smpl_jax.errors import InputError


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


SKELETON = _names("""
    pelvis left_hip right_hip spine1 left_knee right_knee spine2 left_ankle right_ankle spine3
    left_foot right_foot neck left_collar right_collar head left_shoulder right_shoulder
    left_elbow right_elbow left_wrist right_wrist left_hand right_hand
""")
PARENTS = (-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21)

# The sets below are points that datasets annotate. Their `pelvis`, `neck` and `head` are not
# the skeleton's pivots of the same name.
LIMBS = _names("""
    right_ankle right_knee right_hip left_hip left_knee left_ankle
    right_wrist right_elbow right_shoulder left_shoulder left_elbow left_wrist
""")
LSP = (*LIMBS, "neck", "head_top")
COCO = _names("""
    nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow right_elbow
    left_wrist right_wrist left_hip right_hip left_knee right_knee left_ankle right_ankle
""")
MPII = (*LIMBS[:6], "pelvis", "thorax", "neck", "head_top", *LIMBS[6:])
H36M = _names("""
    pelvis right_hip right_knee right_ankle left_hip left_knee left_ankle spine neck jaw head
    left_shoulder left_elbow left_wrist right_shoulder right_elbow right_wrist
""")
KEYPOINTS = (*LSP, "pelvis", "thorax", "spine", "jaw", "head", *COCO[:5])
"""The union of the annotated sets, in SPIN's J24 order."""


def indices(wanted: Sequence[str], within: Sequence[str]) -> Int[np.ndarray, " wanted"]:
    """Where each wanted name lies among the others."""
    if missing := [name for name in wanted if name not in within]:
        raise InputError(f"No joint called {', '.join(missing)}. Choose from {', '.join(within)}.")
    return np.array([within.index(name) for name in wanted])


def remap(values: np.ndarray, source: Sequence[str], target: Sequence[str]) -> np.ndarray:
    """Reorder (..., source, C) to (..., target, C), with zeros for joints the source lacks."""
    shared = [name for name in target if name in source]
    result = np.zeros((*values.shape[:-2], len(target), values.shape[-1]), values.dtype)
    result[..., indices(shared, target), :] = values[..., indices(shared, source), :]
    return result


def mirror_indices(names: Sequence[str]) -> Int[np.ndarray, " names"]:
    """The permutation that exchanges left and right."""
    other = {"left": "right", "right": "left"}
    words = (name.partition("_") for name in names)
    return indices([other.get(side, side) + gap + rest for side, gap, rest in words], names)


_SKELETON_MIRROR = mirror_indices(SKELETON)


def mirror_pose(pose: Float[np.ndarray, "*b 24 3"]) -> Float[np.ndarray, "*b 24 3"]:
    """The axis-angle pose of the person's reflection in the plane x = 0."""
    return pose[..., _SKELETON_MIRROR, :] * np.array([1, -1, -1], pose.dtype)


def tree_levels() -> list[list[int]]:
    """Skeleton joints grouped by their distance from the root."""
    levels = [[0]]
    while children := [joint for joint, parent in enumerate(PARENTS) if parent in levels[-1]]:
        levels.append(children)
    return levels
