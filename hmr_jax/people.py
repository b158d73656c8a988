"""The people found in a photo, and the .npz file that holds them."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from hmr_jax import files
from smpl_jax import NUM_BETAS, Body, joints

FORMAT_VERSION = 1
KEYPOINT_NAMES = (*joints.COCO, "neck", "head_top")


@dataclasses.dataclass(frozen=True)
class People:
    """One row for each person. Metres, in the camera's axes: x right, y down and z forward.

    `forward(body, pose, betas)` plus `translation` gives `joints` and `vertices`. `keypoints_2d`
    are points of that mesh, in pixels, under a pinhole whose principal point is the photo's centre.
    """

    pose: Float[np.ndarray, "n 24 3"]
    betas: Float[np.ndarray, "n 10"]
    translation: Float[np.ndarray, "n 3"]
    joints: Float[np.ndarray, "n 24 3"]
    keypoints_2d: Float[np.ndarray, "n 19 2"]
    focal_length: Float[np.ndarray, " n"]
    box: Float[np.ndarray, "n 4"]
    vertices: Float[np.ndarray, "n vertices 3"]
    frame: Int[np.ndarray, " n"]
    time: Float[np.ndarray, " n"]
    track: Int[np.ndarray, " n"]
    faces: Int[np.ndarray, "faces 3"]
    joint_names: tuple[str, ...]
    keypoint_names: tuple[str, ...]
    body_fingerprint: str

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, np.ndarray]], body: Body) -> "People":
        """The people of one photo, of whom there may be none."""
        shapes = {
            "pose": (24, 3),
            "betas": (NUM_BETAS,),
            "translation": (3,),
            "joints": (24, 3),
            "keypoints_2d": (len(KEYPOINT_NAMES), 2),
            "focal_length": (),
            "box": (4,),
            "vertices": (body.skin.weights.shape[1], 3),
        }
        return cls(
            **{k: np.array([row[k] for row in rows], "f").reshape(-1, *shapes[k]) for k in shapes},
            frame=np.zeros(len(rows), int),
            time=np.zeros(len(rows)),
            track=np.arange(len(rows)),
            faces=np.asarray(body.faces),
            joint_names=joints.SKELETON,
            keypoint_names=KEYPOINT_NAMES,
            body_fingerprint=body.fingerprint,
        )

    def __len__(self) -> int:
        return len(self.pose)

    def save(self, path: str | Path) -> None:
        """Write every field to an .npz file that opens without pickle."""
        files.write_arrays(Path(path), {"format_version": FORMAT_VERSION, **vars(self)})
