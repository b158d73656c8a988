"""A stand-in for SMPL and its companion files, and known people before known cameras."""

from typing import NamedTuple

import cv2
import numpy as np
import scipy.io
from scipy.spatial.transform import Rotation

import smpl_jax
from smpl_jax.loading import OPEN_BODY
from tests.formats import cells

SIDE, FOCAL, CENTRE = 256, 330.0, np.array([131.0, 124.0])
RIGHT_FIRST = """
    pelvis rhip rknee rankle lhip lknee lankle spine neck jaw head lshoulder lelbow lwrist
    rshoulder relbow rwrist
""".split()
LEFT_FIRST = "pelvis lhip lknee lankle rhip rknee rankle".split() + RIGHT_FIRST[7:]
J24 = """
    rankle rknee rhip lhip lknee lankle rwrist relbow rshoulder lshoulder lelbow lwrist neck top
    pelvis thorax spine jaw head nose leye reye lear rear
""".split()
PIVOTS = dict(
    zip(RIGHT_FIRST, [0, 2, 5, 8, 1, 4, 7, 6, 12, 15, 15, 16, 18, 20, 17, 19, 21], strict=True)
)
H36M_NODES = """
    pelvis rhip rknee rankle - - lhip lknee lankle - - - spine neck jaw head
    - lshoulder lelbow lwrist - - - - - rshoulder relbow rwrist - - - -
""".split()
CAMERAS = ["54138969", "55011271", "58860488", "60457274"]


class Shot(NamedTuple):
    """One person before one camera. `joints` are in its axes, in `RIGHT_FIRST` order."""

    joints: np.ndarray
    vertices: np.ndarray
    pose: np.ndarray
    betas: np.ndarray
    shift: np.ndarray
    world_pose: np.ndarray
    world_shift: np.ndarray

    @property
    def pixels(self):
        return project(self.joints)

    @property
    def picture(self):
        rgb = np.full((SIDE, SIDE, 3), 60, np.uint8)
        return cv2.circle(rgb, self.pixels[16].astype(int).tolist(), 4, (255,) * 3, cv2.FILLED)


def project(points):
    return FOCAL * points[:, :2] / points[:, 2:] + CENTRE


def pick(values, names):
    """From `RIGHT_FIRST` to these names. Others get the pelvis, which would be noticed."""
    return values[[RIGHT_FIRST.index(name) if name in RIGHT_FIRST else 0 for name in names]]


def extrinsics(camera):
    return Rotation.from_euler("XY", [np.pi + 0.1, 0.7 * camera]), np.array([0.3, 0.1, 3.4])


def write_smpl(folder):
    """The open body dressed as a licensed download, with every file that goes beside one."""
    folder.mkdir()
    file = dict(np.load(OPEN_BODY))
    model = {
        k: file[k]
        for k in (
            "v_template",
            "shapedirs",
            "posedirs",
            "weights",
            "f",
            "J_regressor",
            "kintree_table",
        )
    }
    for name, scale in (
        ("SMPL_NEUTRAL", 1),
        ("basicmodel_m_lbs_10_207_0_v1.0.0", 1.06),
        ("SMPL_FEMALE", 0.93),
    ):
        np.savez(folder / f"{name}.npz", **model | {"v_template": scale * model["v_template"]})
    rows = {name: file["J_regressor"][pivot] for name, pivot in PIVOTS.items()}
    rows |= {
        "jaw": file["keypoint_jaw"],
        "head": file["keypoint_head"],
        "top": file["keypoint_head_top"],
    }
    rows["thorax"] = (rows["lshoulder"] + rows["rshoulder"]) / 2
    np.save(
        folder / "J_regressor_h36m.npy", np.asfortranarray([rows[x] for x in LEFT_FIRST], float)
    )
    np.save(
        folder / "J_regressor_extra.npy",
        [rows[x] for x in "rhip lhip neck top pelvis thorax spine jaw head".split()],
    )

    # These charts have U and V exchanged, so their mirror image reverses V.
    kept = np.random.default_rng(0).permutation(len(file["f"]))[2:]
    v, u = np.roll(file["face_uv"][kept], 1, axis=1).reshape(-1, 2).T.astype(float)
    charts = {
        "All_vertices": np.roll(file["f"][kept], 1, axis=1).reshape(1, -1) + 1,
        "All_U_norm": u[:, None],
        "All_V_norm": v[:, None],
    }
    charts |= {
        "All_Faces": np.arange(len(u)).reshape(-1, 3) + 1,
        "All_FaceIndices": file["face_part"][kept, None],
    }
    scipy.io.savemat(folder / "UV_Processed.mat", charts)
    by_row, by_column = np.indices((256, 256)) / 255
    tables = {"U_transforms": cells([by_column] * 24).T, "V_transforms": cells([1 - by_row] * 24).T}
    scipy.io.savemat(folder / "UV_symmetry_transforms.mat", tables, do_compression=True)
    return folder / "SMPL_NEUTRAL.npz"


class Studio:
    """Films someone who turns and waves."""

    def __init__(self, model):
        self.body = smpl_jax.load(model)
        rows = np.load(model.parent / "J_regressor_h36m.npy")
        self._regressor = rows[[LEFT_FIRST.index(name) for name in RIGHT_FIRST]]

    def shot(self, frame, camera=0):
        pose, betas = np.zeros((24, 3)), np.linspace(-1, 1, 10)
        pose[0, 1], pose[17, 2], pose[4, 0], pose[1, 0] = (
            0.05 * frame,
            np.sin(0.9 * frame),
            0.6,
            -0.4,
        )
        shift, (turn, place) = np.array([0.01 * frame, 0, 0.1]), extrinsics(camera)
        mesh = smpl_jax.forward(self.body, pose, betas)
        vertices = turn.apply(np.array(mesh.vertices) + shift) + place
        seen, root = pose.copy(), np.array(mesh.joints[0])
        seen[0] = (turn * Rotation.from_rotvec(pose[0])).as_rotvec()
        moved = turn.apply(shift + root) - root + place
        return Shot(self._regressor @ vertices, vertices, seen, betas, moved, pose, shift)
