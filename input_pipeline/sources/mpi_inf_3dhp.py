"""MPI-INF-3DHP (Mehta et al., 2017)."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from input_pipeline.sources import samples
from input_pipeline.sources.samples import Download, Group, Sample
from input_pipeline.videos import Video
from smpl_jax import InputError

_CAMERAS, _STRIDE = (0, 1, 2, 4, 5, 6, 7, 8), 10


def _limbs(sides: tuple[str, str], *parts: str) -> list[str]:
    return [f"{side}_{part}" for side in sides for part in parts]


# Under Human3.6M's names: its `jaw` is this dataset's head, and its `head` the top of the head.
_TRAIN_JOINTS = (
    *("spine3", "spine4", "spine2", "spine", "pelvis", "neck", "jaw", "head"),
    *_limbs(("left", "right"), "clavicle", "shoulder", "elbow", "wrist", "hand"),
    *_limbs(("left", "right"), "hip", "knee", "ankle", "foot", "toe"),
)
_TEST_JOINTS = (
    *("head", "neck", *_limbs(("right", "left"), "shoulder", "elbow", "wrist")),
    *(*_limbs(("right", "left"), "hip", "knee", "ankle"), "pelvis", "spine", "jaw"),
)


def groups(download: Download) -> Iterator[Group]:
    """Every tenth training frame of eight cameras, and the valid test frames."""
    sequences = sorted(download.path.glob("S[1-8]/Seq[12]"))
    tests = sorted([*download.path.glob("TS[1-6]"), *download.path.glob("*/TS[1-6]")])
    tests += sorted(download.path.glob("*/mpi_inf_3dhp_test_set/TS[1-6]"))
    if not sequences + tests:
        raise InputError(
            f"{download.path} is not MPI-INF-3DHP. Expected S1/Seq1/annot.mat or "
            "mpi_inf_3dhp_test_set/TS1/annot_data.mat."
        )
    for sequence in sequences:
        yield from _training(sequence)
    for test in tests:
        yield from samples.in_groups("test", _test(test))


def _training(sequence: Path) -> Iterator[Group]:
    with samples.reading(path := sequence / "annot.mat", "annot2 and annot3 for 14 cameras"):
        file = scipy.io.loadmat(path, variable_names=("annot2", "annot3"))
        labels = [
            [
                samples.keypoints(
                    file[f"annot{d}"][camera, 0][::_STRIDE].reshape(-1, 28, d), _TRAIN_JOINTS
                )
                for d in (2, 3)
            ]
            for camera in _CAMERAS
        ]
    for camera, (in_picture, in_space) in zip(_CAMERAS, labels, strict=True):
        video = Video(sequence / "imageSequence" / f"video_{camera}.avi")
        name = f"{sequence.parent.name}/{sequence.name}/{camera}"
        found = [
            Sample(
                f"{name}/{row * _STRIDE}",
                video.path,
                samples.around(flat),
                flat,
                points / 1000,
                frame=row * _STRIDE,
            )
            for row, (flat, points) in enumerate(zip(in_picture, in_space, strict=True))
            if not ((flat < 0) | (flat >= video.size)).any()
        ]
        yield Group("train", found)


def _test(folder: Path) -> list[Sample]:
    """With the skeleton scaled to a standard height, on which the published scores are."""
    expected = "a MATLAB 7.3 file with annot2, univ_annot3 and valid_frame"
    with samples.reading(path := folder / "annot_data.mat", expected), h5py.File(path) as file:
        flat, points = (
            samples.keypoints(file[x][:, 0], _TEST_JOINTS) for x in ("annot2", "univ_annot3")
        )
        return [
            Sample(
                name=f"{folder.name}/{row + 1}",
                picture=folder / "imageSequence" / f"img_{row + 1:06}.jpg",
                crop=samples.around(flat[row]),
                keypoints_2d=flat[row],
                keypoints_3d=points[row] / 1000,
            )
            for row in np.flatnonzero(file["valid_frame"][:])
        ]
