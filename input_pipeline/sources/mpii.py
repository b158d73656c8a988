"""MPII Human Pose (Andriluka et al., 2014): the official MATLAB file, or the common train.h5."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from input_pipeline.sources import samples
from input_pipeline.sources.samples import Download, Group, Sample
from smpl_jax import joints

Person = tuple[str, np.ndarray, np.ndarray]


def groups(download: Download) -> Iterator[Group]:
    """All are for training: the test set's labels are not public."""
    official = sorted(download.path.glob("mpii_human_pose*.mat"))
    official += sorted(download.path.glob("*/mpii_human_pose*.mat"))
    path = official[0] if official else download.path / "train.h5"
    with samples.reading(path, "mpii_human_pose_v1_u12_1.mat or train.h5, beside images/"):
        people = list(_official(path) if official else _converted(path))
    folder = download.images or download.path / "images"
    found = (
        Sample(f"{name}/{number}", folder / name, crop, points)
        for number, (name, crop, points) in enumerate(people)
        if samples.has_enough(points)
    )
    yield from samples.in_groups("train", found)


def _converted(path: Path) -> Iterator[Person]:
    with h5py.File(path) as file:
        columns = [file[key][:] for key in ("imgname", "center", "scale", "part")]
    for name, centre, scale, part in zip(*columns, strict=True):
        points = samples.keypoints(part, joints.MPII, (part > 0).all(axis=-1))
        yield name.decode(), samples.centred(centre, scale), points


def _official(path: Path) -> Iterator[Person]:
    for photo in _listed(scipy.io.loadmat(path, simplify_cells=True)["RELEASE"]["annolist"]):
        for person in _listed(photo["annorect"]):
            labels = np.zeros((len(joints.MPII), 3))
            for outer in _listed(person.get("annopoints")):
                for point in _listed(outer["point"]):
                    labels[int(point["id"])] = point["x"], point["y"], 1
            points = samples.keypoints(labels[:, :2], joints.MPII, labels[:, 2])
            if samples.has_enough(points):
                yield photo["image"]["name"], samples.around(points), points


def _listed(value: Any) -> list[dict[str, Any]]:
    """MATLAB stores one element as itself, and none as an empty array."""
    return [value] if isinstance(value, dict) else value if isinstance(value, list) else []
