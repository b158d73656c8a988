"""Human3.6M (Ionescu et al., 2014): the official download, or h36m-fetch's layout of it."""

import re
from collections.abc import Iterator
from pathlib import Path

import cdflib
import numpy as np
from scipy.spatial.transform import Rotation

from input_pipeline.sources import h36m_json, samples
from input_pipeline.sources.h36m_protocol import CAMERAS, STRIDE, present, split_of
from input_pipeline.sources.samples import Download, Group, Sample
from smpl_jax import InputError, joints, safe_arrays

_OF_32 = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]  # `joints.H36M`.
_OTHER_NAMES = {"TakingPhoto": "Photo", "WalkingDog": "WalkDog"}  # S1's.
_CORRUPT = "S11/Directions.54138969"
_DAMAGED = ("S9/Greeting", "S9/SittingDown 1", "S9/Waiting 1")
_MOSH_FOLDERS = ("neutrMosh/neutrSMPL_H3.6", "neutrSMPL_H3.6")


def groups(download: Download) -> Iterator[Group]:
    """Every fifth frame of each video."""
    if any(download.path.glob("annotations/Human36M_subject*")):
        yield from h36m_json.groups(download)
        return
    root = next((x for x in [download.path / "extracted"] if x.is_dir()), download.path)
    mosh = next((x for name in _MOSH_FOLDERS if (x := download.path / name).is_dir()), None)
    if mosh and not download.smpl:
        download.notes.add(f"Did not use {mosh}: its parameters need SMPL's file as --body.")
        mosh = None

    for subject in present(download, lambda number: (root / f"S{number}").is_dir()):
        folder = root / f"S{subject}"
        files = [*folder.glob("Videos/*.mp4"), *_poses(folder, "D3_Positions_mono").glob("*.cdf")]
        stems = sorted({path.stem for path in files if not path.name.startswith(("_ALL", "."))})
        if not stems:
            raise InputError(
                f"{folder}/Videos has no .mp4 files. Unpack the subject's videos there."
            )
        for stem in stems:
            sequence, _, camera = stem.rpartition(".")
            if camera not in CAMERAS:
                raise InputError(
                    f"{folder}: {stem} is misnamed. Expected one like Eating 2.54138969."
                )
            if _is_usable(download, f"{folder.name}/{sequence}", camera):
                fits = (
                    mosh
                    and mosh / folder.name / f"{sequence}_cam{CAMERAS.index(camera)}_aligned.pkl"
                )
                found = _samples(download, folder, stem, fits)
                yield Group(split_of(subject, CAMERAS.index(camera)), found)


def _is_usable(download: Download, sequence: str, camera: str) -> bool:
    if f"{sequence}.{camera}" == _CORRUPT:
        download.notes.add(f"Left out {_CORRUPT}, whose video is known to be corrupt.")
        return False
    if sequence in _DAMAGED:
        fate = "Left out" if download.skip_damaged else "Kept, as the papers do,"
        download.notes.add(f"{fate} {sequence}, whose poses are known to be off its pictures.")
        return not download.skip_damaged
    return True


def _poses(subject: Path, kind: str) -> Path:
    fetched = subject / f"Poses_{kind}"
    return fetched if fetched.is_dir() else subject / "MyPoseFeatures" / kind


def _read_cdf(path: Path, width: int) -> np.ndarray:
    with samples.reading(path, f"a CDF file with 32 joints in {width}D for each frame"):
        values = np.asarray(cdflib.CDF(path).varget("Pose"))
        return samples.keypoints(
            values.reshape(values.shape[-2], 32, width)[:, _OF_32], joints.H36M
        )


def _samples(download: Download, subject: Path, stem: str, fits: Path | None) -> list[Sample]:
    in_space = _read_cdf(_poses(subject, "D3_Positions_mono") / f"{stem}.cdf", 3) / 1000
    in_picture = _read_cdf(_poses(subject, "D2_Positions") / f"{stem}.cdf", 2)
    masks = [
        x
        for kind in ("bb", "bs")
        for x in [subject / f"MySegmentsMat/ground_truth_{kind}"]
        if x.is_dir()
    ]
    poses, betas = _read_mosh(download, fits) if fits else ((), None)
    action = re.split(r"[ .]", stem)[0]
    return [
        Sample(
            name=f"{_OTHER_NAMES.get(action, action)}/{subject.name}/{stem}/{frame}",
            picture=subject / "Videos" / f"{stem}.mp4",
            frame=frame,
            crop=samples.around(in_picture[frame]),
            mask=masks[0] / f"{stem}.mat" if masks else None,
            keypoints_2d=in_picture[frame],
            keypoints_3d=in_space[frame],
            pose=poses[row] if row < len(poses) else None,
            betas=betas,
        )
        for row, frame in enumerate(range(0, min(len(in_space), len(in_picture)), STRIDE))
    ]


def _read_mosh(download: Download, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """It has a row for every fifth frame, and each body is upside down."""
    if not path.exists():
        download.notes.add(f"Some of MoSh's files for {path.parent.name} are missing.")
        return np.zeros(0), None
    with samples.reading(path, "MoSh's pickle, with new_poses and betas"):
        file = safe_arrays.read(path)
        poses = np.array(safe_arrays.to_array(file["new_poses"]), float).reshape(-1, 24, 3)
        poses[:, 0] = (
            Rotation.from_rotvec(poses[:, 0]) * Rotation.from_rotvec([np.pi, 0, 0])
        ).as_rotvec()
        return poses, safe_arrays.to_array(file["betas"]).reshape(10)
