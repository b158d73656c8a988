"""Runs MediaPipe's BlazePose on an LSP or LSP Extended download.

MediaPipe needs NumPy 1, so this script stands alone and runs in an environment of its own:

    python -m venv blazepose && blazepose/bin/pip install mediapipe==0.10.21
    blazepose/bin/python tools/blazepose.py SOURCE --out FILE.npz [--upright]

The file has a row for each photo in which it found someone: `names`, then `keypoints_2d` in
pixels and `keypoints_3d` in metres and camera axes, for the points in `keypoint_names`.
"""

import argparse
from pathlib import Path

import cv2
import mediapipe
import numpy as np
import scipy.io

_PAIRS = {"eye": (2, 5), "ear": (7, 8), "shoulder": (11, 12), "elbow": (13, 14), "wrist": (15, 16)}
_PAIRS |= {"hand": (19, 20), "hip": (23, 24), "knee": (25, 26), "ankle": (27, 28), "foot": (31, 32)}
_NUMBERS = {"nose": 0} | {
    f"{side}_{name}": number
    for name, pair in _PAIRS.items()
    for side, number in zip(("left", "right"), pair, strict=True)
}
_MARGIN = 1.3  # Its detector misses people who fill the picture.


def main() -> None:
    """Find the person in each photo."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", type=Path, help="the folder with joints.mat and images/")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--upright",
        action="store_true",
        help="first turn each person upright by the labels: for labelling, never for scoring",
    )
    args = parser.parse_args()

    paths = sorted((args.source / "images").glob("*.jpg"))
    turns = _turns(args.source) if args.upright else np.zeros(len(paths))
    with mediapipe.solutions.pose.Pose(static_image_mode=True) as model:
        found = {
            path.name: points
            for path, turn in zip(paths, turns, strict=True)
            if (points := _find(model, cv2.imread(str(path))[..., ::-1], turn))
        }
    flat, deep = zip(*found.values(), strict=True)
    np.savez(
        args.out,
        names=list(found),
        keypoint_names=list(_NUMBERS),
        keypoints_2d=np.float32(flat),
        keypoints_3d=np.float32(deep),
    )
    print(f"Wrote {args.out}: people in {len(found)} of {len(paths)} photos")


def _turns(source: Path) -> np.ndarray:
    """The degrees, anticlockwise, that put each person's shoulders above their hips."""
    labels = scipy.io.loadmat(source / "joints.mat")["joints"]
    is_lsp = len(labels) == 3
    labels = labels.transpose(2, 1, 0) if is_lsp else labels.transpose(2, 0, 1)
    known = np.ones_like(labels[..., 2:]) if is_lsp else labels[..., 2:]
    hips, shoulders = (
        (labels[:, rows, :2] * known[:, rows]).sum(1) / np.maximum(known[:, rows].sum(1), 1)
        for rows in ([2, 3], [8, 9, 12])
    )
    x, y = (shoulders - hips).T
    return np.where(hips.any(1) & shoulders.any(1), np.degrees(np.arctan2(x, -y)), 0)


def _find(model: object, photo: np.ndarray, turn: float) -> tuple[np.ndarray, np.ndarray] | None:
    side, centre = round(_MARGIN * max(photo.shape[:2])), np.array(photo.shape[1::-1]) / 2
    affine = cv2.getRotationMatrix2D(tuple(centre), turn, 1)
    affine[:, 2] += side / 2 - centre
    result = model.process(cv2.warpAffine(photo, affine, (side, side)))
    if not result.pose_landmarks:
        return None
    flat, deep = (
        np.array([(point.x, point.y, point.z) for point in points.landmark])[[*_NUMBERS.values()]]
        for points in (result.pose_landmarks, result.pose_world_landmarks)
    )
    deep[:, :2] = deep[:, :2] @ affine[:, :2]
    return (side * flat[:, :2] - affine[:, 2]) @ affine[:, :2], deep


if __name__ == "__main__":
    main()
