"""What each joint's window covers. The values are those that DaNet's authors published."""

import numpy as np

from smpl_jax import joints, parts

# Per joint: the child that Eq. 2 and 7 use, alpha and beta of Eq. 2, the parts in its partial
# map, and the parts that show it to be visible.
_ROWS = {
    "pelvis": ("spine1", 0.683, 0.091, (1, 2, 7, 8, 9, 10), ()),
    "left_hip": ("left_knee", 1.205, 0.023, (1, 2, 8, 10, 12, 14), (8, 10)),
    "right_hip": ("right_knee", 1.185, 0.023, (1, 2, 7, 9, 11, 13), (7, 9)),
    "spine1": ("spine2", 1.389, 0.201, (1, 2, 7, 8, 9, 10), (1, 2)),
    "left_knee": ("left_ankle", 1.095, 0.014, (1, 2, 8, 10, 12, 14), (8, 10, 12, 14)),
    "right_knee": ("right_ankle", 1.095, 0.017, (1, 2, 7, 9, 11, 13), (7, 9, 11, 13)),
    "spine2": ("spine3", 1.602, 0.110, (1, 2, 7, 8, 9, 10), (1, 2)),
    "left_ankle": ("left_foot", 1.022, 0.061, (8, 10, 12, 14, 5), (12, 14, 5)),
    "right_ankle": ("right_foot", 1.054, 0.061, (7, 9, 11, 13, 6), (11, 13, 6)),
    "spine3": ("neck", 0.874, 0.166, (1, 2, 7, 8, 9, 10), (1, 2)),
    "left_foot": ("left_foot", 0.358, 0.737, (8, 10, 12, 14, 5), (12, 14, 5)),
    "right_foot": ("right_foot", 0.444, 0.755, (7, 9, 11, 13, 6), (11, 13, 6)),
    "neck": ("head", 1.016, 0.078, (1, 2, 23, 24), (1, 2, 23, 24)),
    "left_collar": ("left_shoulder", 1.246, 0.153, (1, 2, 15, 17, 19, 21), (15, 17)),
    "right_collar": ("right_shoulder", 1.258, 0.150, (1, 2, 16, 18, 20, 22), (16, 18)),
    "head": ("head", 0.580, 0.252, (1, 2, 23, 24), (23, 24)),
    "left_shoulder": ("left_elbow", 1.173, 0.064, (1, 2, 15, 17, 19, 21), (15, 17)),
    "right_shoulder": ("right_elbow", 1.203, 0.064, (1, 2, 16, 18, 20, 22), (16, 18)),
    "left_elbow": ("left_wrist", 1.198, 0.047, (1, 2, 15, 17, 19, 21), (15, 17, 19, 21)),
    "right_elbow": ("right_wrist", 1.204, 0.047, (1, 2, 16, 18, 20, 22), (16, 18, 20, 22)),
    "left_wrist": ("left_hand", 0.849, 0.060, (15, 17, 19, 21, 4), (19, 21, 4)),
    "right_wrist": ("right_hand", 0.855, 0.055, (16, 18, 20, 22, 3), (20, 22, 3)),
    "left_hand": ("left_hand", 0.463, 0.217, (15, 17, 19, 21, 4), (19, 21, 4)),
    "right_hand": ("right_hand", 0.397, 0.214, (16, 18, 20, 22, 3), (20, 22, 3)),
}
_children, _alpha, _beta, _shown, _telling = zip(
    *map(_ROWS.__getitem__, joints.SKELETON), strict=True
)

NUM_JOINTS = len(joints.SKELETON)
PARENT = np.maximum(joints.PARENTS, 0)
"""The root is its own parent, as a leaf is its own child."""
CHILD = joints.indices(_children, joints.SKELETON)
ALPHA_BETA = np.array([_alpha, _beta], np.float32)

PARTIAL_CLASSES = 7
PARTIAL_PARTS = np.array([[0, *shown, *[-1] * (6 - len(shown))] for shown in _shown])
"""The part in each channel of each joint's partial map: background first, -1 where unused."""
VISIBLE_IN = np.array([np.isin(range(parts.NUM_PARTS + 1), telling) for telling in _telling])

# Hips and shoulders hang from short, noisy bones, and the torso must keep its orientation.
ROTATES = np.array(
    [name.endswith(("knee", "ankle", "foot", "elbow", "wrist", "hand")) for name in joints.SKELETON]
)
