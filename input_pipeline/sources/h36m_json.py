"""Human3.6M in I2L-MeshNet's layout: frames as photos, and labels in the world's axes as JSON."""

import collections
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hmr_core import crops
from input_pipeline.sources import samples
from input_pipeline.sources.h36m_protocol import STRIDE, present, split_of
from input_pipeline.sources.samples import Download, Group, Sample
from smpl_jax import joints

_ACTIONS = (
    *("Directions", "Discussion", "Eating", "Greeting", "Phoning", "Posing", "Purchases"),
    *("Sitting", "SittingDown", "Smoking", "Photo", "Waiting", "Walking", "WalkDog"),
    "WalkTogether",
)
_FIRST_ACTION = 2


def groups(download: Download) -> Iterator[Group]:
    """Every fifth frame. One subject's files are held at a time."""
    for subject in present(download, lambda number: _path(download, number, "data").exists()):
        cameras, in_world = _cameras(download, subject), _load(download, subject, "joint_3d")
        kinds = [
            x for x in ("SMPL_NeuralAnnot", "smpl_param") if _path(download, subject, x).exists()
        ]
        if kinds and not download.smpl:
            download.notes.add(
                f"Did not use {kinds[0]}: its parameters need SMPL's file as --body."
            )
        fits = _load(download, subject, kinds[0]) if kinds and download.smpl else {}

        splits, data = collections.defaultdict(list), _load(download, subject, "data")
        expected = "I2L's list of images, each with its camera and joints in the files beside it"
        with samples.reading(_path(download, subject, "data"), expected):
            boxes = {each["image_id"]: each["bbox"] for each in data["annotations"]}
            for image in data["images"]:
                if image["frame_idx"] % STRIDE == 0 and image["id"] in boxes:
                    camera = cameras[str(image["cam_idx"])]
                    sample = _sample(download, image, boxes[image["id"]], camera, in_world, fits)
                    splits[split_of(subject, image["cam_idx"] - 1)].append(sample)
        for split, found in splits.items():
            yield from samples.in_groups(split, found)


def _sample(
    download: Download, image: Any, box: Any, camera: Any, in_world: Any, fits: Any
) -> Sample:
    action, take, frame = (str(image[f"{key}_idx"]) for key in ("action", "subaction", "frame"))
    turn, shift, focal, centre = camera
    points = (np.array(in_world[action][take][frame], float) @ turn.T + shift) / 1000
    points = samples.keypoints(points, joints.H36M)
    sample = Sample(
        name=f"{_ACTIONS[int(action) - _FIRST_ACTION]}/{image['file_name']}",
        picture=(download.images or download.path / "images") / image["file_name"],
        crop=crops.around_box(box, margin=1),  # These boxes have a margin already.
        keypoints_2d=points[:, :2] / points[:, 2:] * focal + centre,
        keypoints_3d=points,
    )
    if not (fit := fits.get(action, {}).get(take, {}).get(frame)):
        return sample
    pose = np.array(fit["pose"], float).reshape(24, 3)
    pose[0] = (Rotation.from_matrix(turn) * Rotation.from_rotvec(pose[0])).as_rotvec()
    return sample._replace(pose=pose, betas=np.array(fit["shape"], float).reshape(10))


def _cameras(download: Download, subject: int) -> dict[str, list[np.ndarray]]:
    shapes = {"R": (3, 3), "t": (3,), "f": (2,), "c": (2,)}
    with samples.reading(_path(download, subject, "camera"), "each camera's finite R, t, f and c"):
        return {
            number: [np.asarray_chkfinite(own[k], float).reshape(x) for k, x in shapes.items()]
            for number, own in _load(download, subject, "camera").items()
        }


def _path(download: Download, subject: int, kind: str) -> Path:
    return download.path / "annotations" / f"Human36M_subject{subject}_{kind}.json"


def _load(download: Download, subject: int, kind: str) -> Any:
    with samples.reading(path := _path(download, subject, kind), f"I2L's {kind} file"):
        return json.loads(path.read_bytes())
