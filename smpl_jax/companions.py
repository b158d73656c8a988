"""The files that go with a licensed SMPL model. They are looked for in its folder."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import scipy
from jaxtyping import Float, Int, UInt8

from smpl_jax import parts
from smpl_jax.errors import InputError

_GRAPHCMR, _DENSEPOSE = (
    "github.com/nkolot/GraphCMR, in data/",
    "DensePose's densepose_uv_data.tar.gz",
)
FILES = {
    "Human3.6M's regressor": (r"J_regressor_h36m(_correct)?\.npy", _GRAPHCMR),
    "the extra regressor": (r"J_regressor_extra\.npy", _GRAPHCMR),
    "DensePose's charts": (r"UV_Processed\.mat", _DENSEPOSE),
    "DensePose's mirror tables": (r"UV_symmetry_transforms\.mat", _DENSEPOSE),
    "GraphCMR's mesh graphs": (r"mesh_downsampling\.npz", _GRAPHCMR),
    "the male model": (r"(basicmodel_m_.*|SMPL_MALE)\.(pkl|npz)", "smpl.is.tue.mpg.de"),
    "the female model": (r"(basicmodel_f_.*|SMPL_FEMALE)\.(pkl|npz)", "smpl.is.tue.mpg.de"),
}
"""What each is, its name in any case, and where to get it."""

VERTICES = 6890

# GraphCMR's file has all 14 rows, and SPIN's the last nine.
_EXTRA = (
    *("nose", "right_eye", "left_eye", "right_ear", "left_ear", "right_hip", "left_hip"),
    *("neck", "head_top", "pelvis", "thorax", "spine", "jaw", "head"),
)

Result = TypeVar("Result")


def find(model: Path, what: str) -> Path | None:
    """The file beside the model that is one of `FILES`."""
    beside = sorted(model.parent.glob("*"))
    return next((x for x in beside if re.fullmatch(FILES[what][0], x.name, re.IGNORECASE)), None)


def need(model: Path, what: str) -> Path:
    """`find`, for a file that there is no doing without."""
    if not (path := find(model, what)):
        raise InputError(f"{model.parent} lacks {what}. Put it there; it is in {FILES[what][1]}.")
    return path


def entries(model: Path, faces: Int[np.ndarray, "faces 3"]) -> dict[str, np.ndarray]:
    """The keypoints and charts beside the model, under the keys that its own file would use."""
    found: dict[str, np.ndarray] = {}
    if rows := _read(model, "the extra regressor", lambda path: list(_regressor(path, 9, 14))):
        found |= {
            f"keypoint_{name}": row for name, row in zip(_EXTRA[-len(rows) :], rows, strict=True)
        }
    return found | (_read(model, "DensePose's charts", lambda path: _charts(path, faces)) or {})


def h36m_regressor(model: Path, template: np.ndarray) -> Float[np.ndarray, "17 6890"] | None:
    """In the order of `joints.H36M`, whichever leg the file lists first."""
    rows = _read(model, "Human3.6M's regressor", lambda path: _regressor(path, 17))
    if rows is None or len(template) != VERTICES:
        return None
    left_first = (rows[1:4] - rows[4:7]).sum(axis=0) @ np.asarray(template)[:, 0] > 0
    return rows[np.r_[0, 4:7, 1:4, 7:17]] if left_first else rows


def uv_mirror(model: Path) -> UInt8[np.ndarray, "25 256 256 2"] | None:
    """With DensePose's charts: the U and V of a mirror image, by part, V and U, all as bytes."""

    def tables(path: Path) -> np.ndarray:
        file = scipy.io.loadmat(path)
        both = np.stack([np.stack(file[f"{axis}_transforms"].ravel()) for axis in "UV"], axis=-1)
        both = (
            np.round(255 * both.clip(0, 1)).astype(np.uint8).reshape(parts.NUM_PARTS, 256, 256, 2)
        )
        return np.insert(both, 0, 0, axis=0)

    if not find(model, "DensePose's charts"):
        return None
    need(model, "DensePose's mirror tables")
    return _read(model, "DensePose's mirror tables", tables)


def _read(model: Path, what: str, reader: Callable[[Path], Result]) -> Result | None:
    if not (path := find(model, what)):
        return None
    try:
        return reader(path)
    except Exception as error:  # SciPy fails in many ways on a damaged file.
        raise InputError(
            f"{path} is damaged or is not {what} ({error}). Get it from {FILES[what][1]}."
        ) from error


def _regressor(path: Path, *counts: int) -> np.ndarray:
    rows = np.load(path, mmap_mode="r")
    if rows.shape not in [(count, VERTICES) for count in counts]:
        raise ValueError(f"its shape is {rows.shape}")
    return np.array(rows, np.float32)


def _charts(path: Path, faces: np.ndarray) -> dict[str, np.ndarray]:
    """The file's triangles are in an order of their own, and leave out two."""
    file = scipy.io.loadmat(path)
    corners = file["All_Faces"].astype(np.int64) - 1
    vertices = (file["All_vertices"].ravel().astype(np.int64) - 1)[corners]
    uv = np.column_stack([file["All_U_norm"].ravel(), file["All_V_norm"].ravel()])[corners]
    # Each of our faces takes the triangle that shares most vertices with it: nearly always all.
    shared = _incidence(faces) @ _incidence(vertices).T
    if np.mean(shared.max(axis=1).toarray() == 3) < 0.99:
        raise ValueError("its triangles are not this model's")
    nearest = shared.argmax(axis=1)
    corner = np.argmax(faces[:, :, None] == vertices[nearest, None], axis=-1)
    return {
        "face_part": file["All_FaceIndices"].ravel()[nearest],
        "face_uv": uv[nearest[:, None], corner],
    }


def _incidence(faces: np.ndarray) -> "scipy.sparse.csr_array":
    places = (np.arange(faces.size) // 3, faces.ravel())
    return scipy.sparse.csr_array((np.ones(faces.size), places), (len(faces), VERTICES))
