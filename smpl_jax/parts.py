"""DensePose's numbering of the body's surface. Part 0 is the background."""

import numpy as np

NAMES = (
    "background",
    *("torso_back", "torso_front", "right_hand", "left_hand", "left_foot", "right_foot"),
    *("right_thigh_back", "left_thigh_back", "right_thigh_front", "left_thigh_front"),
    *("right_shin_back", "left_shin_back", "right_shin_front", "left_shin_front"),
    *("left_upper_arm_front", "right_upper_arm_front"),
    *("left_upper_arm_back", "right_upper_arm_back"),
    *("left_forearm_front", "right_forearm_front", "left_forearm_back", "right_forearm_back"),
    *("right_head", "left_head"),
)
NUM_PARTS = len(NAMES) - 1

MIRROR = np.array([0, 1, 2, *(part + 1 if part % 2 else part - 1 for part in range(3, 25))])
"""The part that each part becomes in a mirror."""

COARSE = np.array(
    [0, 1, 1, 2, 3, 4, 5, 6, 7, 6, 7, 8, 9, 8, 9, 10, 11, 10, 11, 12, 13, 12, 13, 14, 14]
)
"""DensePose's 14 coarse regions, which join the two halves of each limb, torso and head."""
