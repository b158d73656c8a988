"""Turns an SMPL file, or the open body, into a checked `Body`."""

import hashlib
import os
from pathlib import Path

import jax
import numpy as np

from smpl_jax import companions, joints, safe_arrays
from smpl_jax.body import NUM_BETAS, Body, Charts, Skin
from smpl_jax.errors import InputError

OPEN_BODY = Path(__file__).parent / "data" / "open_body.npz"

_OTHER_MODELS = {55: "SMPL-X", 52: "SMPL-H", 16: "MANO", 5: "FLAME"}  # By number of joints.

# Keypoints that lie at the mean of some skeleton joints, on any body.
_SKELETON_KEYPOINTS = {name: (name,) for name in joints.LIMBS} | {
    "neck": ("neck",),
    "pelvis": ("left_hip", "right_hip"),
    "thorax": ("left_shoulder", "right_shoulder"),
    "spine": ("spine2",),
}
# The licensed mesh is known by its vertex and face counts; its files name no landmarks.
_SMPL_TOPOLOGY = (6890, 13776)
_SMPL_LANDMARKS = {
    "nose": 332,
    "left_eye": 2800,
    "right_eye": 6260,
    "left_ear": 583,
    "right_ear": 4071,
}


def load(path: str | os.PathLike[str] | None = None) -> Body:
    """Read an SMPL .pkl or .npz of any vertex count, or the open body if no path is given.

    Only the first 10 shape directions are kept. Nothing in the file is executed. Keypoints and
    charts are taken from any `companions` in its folder.

    Raises:
        InputError: If the file is missing, damaged, or holds another kind of model.
    """
    file = _BodyFile(Path(path) if path else OPEN_BODY)
    _check_skeleton(file)
    template = file.array("v_template", None, 3)
    count = len(template)
    shape_dirs = file.array("shapedirs", count, 3, None)[..., :NUM_BETAS]
    if shape_dirs.shape[-1] < NUM_BETAS:
        raise file.error(f"shapedirs has {shape_dirs.shape[-1]} directions, not {NUM_BETAS}")
    pose_dirs = file.array("posedirs", count, 3, 207)
    weights = file.array("weights", count, 24).T
    faces = file.array("f", None, 3).astype(np.int32)
    if faces.min() < 0 or faces.max() >= count:
        raise file.error(f"f refers to vertices outside 0 to {count - 1}")

    if file.path != OPEN_BODY and count == companions.VERTICES:
        file.entries |= companions.entries(file.path, faces)

    shaped = np.concatenate([template[..., None], shape_dirs], axis=-1)
    joint_regressor = file.array("J_regressor", 24, count)
    joint_basis = np.tensordot(joint_regressor, shaped, 1).transpose(2, 0, 1)
    basis = np.concatenate([shaped, pose_dirs], axis=-1) if pose_dirs.any() else shaped
    basis = basis.transpose(1, 2, 0)
    names, regressor = _keypoint_regressor(file, count, len(faces))
    used = np.flatnonzero(regressor[:, 24:].any(axis=0))
    charts = _charts(file, len(faces))
    defining = (basis, weights, faces, joint_regressor, regressor, *jax.tree.leaves(charts))
    content = b"".join(np.asarray(array, "<f4").tobytes() for array in defining)
    return Body(
        skin=Skin(tuple(map(_to_device, basis)), _to_device(weights)),
        faces=jax.device_put(faces),
        joint_basis=_to_device(joint_basis),
        joint_regressor=_to_device(joint_regressor),
        landmark_vertices=jax.device_put(used.astype(np.int32)),
        landmarks=Skin(tuple(map(_to_device, basis[..., used])), _to_device(weights[:, used])),
        keypoint_regressor=_to_device(regressor[:, np.r_[:24, 24 + used]]),
        charts=charts,
        keypoint_names=names,
        name="open" if file.path == OPEN_BODY else file.path.name,
        fingerprint=hashlib.sha256(content).hexdigest()[:16],
    )


class _BodyFile:
    """A file's entries, handed out only once they have the expected shape."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries = safe_arrays.read(path)

    def array(self, key: str, *shape: int | None) -> np.ndarray:
        if key not in self.entries:
            raise self.error(f"it has no {key}")
        try:
            array = safe_arrays.to_array(self.entries[key]).astype(np.float64)
        except Exception as error:  # A pickle can put anything anywhere.
            raise self.error(f"{key} is not an array of numbers ({error})") from error
        sizes = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(want not in (None, got) for want, got in sizes):
            wanted = ", ".join(str(size or "any") for size in shape)
            raise self.error(f"{key} has shape {array.shape}, not ({wanted})")
        if not array.size or not np.isfinite(array).all():
            raise self.error(f"{key} is empty or has values that are not finite")
        return array

    def error(self, fault: str) -> InputError:
        return InputError(
            f"{self.path} is not an SMPL model: {fault}. Use a file from smpl.is.tue.mpg.de, "
            "such as SMPL_NEUTRAL.pkl, or give no path for the open body."
        )


def _check_skeleton(file: _BodyFile) -> None:
    count = file.array("weights", None, None).shape[1]
    if count in _OTHER_MODELS:
        raise file.error(f"it looks like {_OTHER_MODELS[count]}, with {count} joints, not 24")
    if tuple(file.array("kintree_table", 2, 24)[0, 1:]) != joints.PARENTS[1:]:
        raise file.error("kintree_table describes another skeleton")


def _keypoint_regressor(
    file: _BodyFile, vertices: int, faces: int
) -> tuple[tuple[str, ...], np.ndarray]:
    """Names, and their weights over the 24 joints followed by every vertex."""
    regressor = np.zeros((len(joints.KEYPOINTS), 24 + vertices))
    rows = dict(zip(joints.KEYPOINTS, regressor, strict=True))
    for name, pivots in _SKELETON_KEYPOINTS.items():
        rows[name][joints.indices(pivots, joints.SKELETON)] = 1 / len(pivots)
    if (vertices, faces) == _SMPL_TOPOLOGY:
        for name, vertex in _SMPL_LANDMARKS.items():
            rows[name][24 + vertex] = 1
    for name, row in rows.items():
        if f"pivots_{name}" in file.entries:
            row[:24] = file.array(f"pivots_{name}", 24)
        if f"keypoint_{name}" in file.entries:
            row[:] = np.pad(file.array(f"keypoint_{name}", vertices), (24, 0))
    return tuple(name for name in rows if rows[name].any()), regressor[regressor.any(axis=1)]


def _charts(file: _BodyFile, faces: int) -> Charts | None:
    if "face_part" not in file.entries:
        return None
    part = jax.device_put(file.array("face_part", faces).astype(np.int32))
    return Charts(part, _to_device(file.array("face_uv", faces, 3, 2)))


def _to_device(array: np.ndarray) -> jax.Array:
    return jax.device_put(np.ascontiguousarray(array, np.float32))
