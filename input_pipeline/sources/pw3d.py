"""3DPW (von Marcard et al., 2018)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from input_pipeline.sources import samples
from input_pipeline.sources.gendered import Gendered
from input_pipeline.sources.samples import Download, Group, Sample
from smpl_jax import InputError, safe_arrays


def groups(download: Download) -> Iterator[Group]:
    """Each person in each frame that has a valid camera."""
    bodies = Gendered(download.need_smpl("3DPW"))
    # The download unpacks into a folder that has the same name again.
    found = [
        *download.path.glob("sequenceFiles/*/*.pkl"),
        *download.path.glob("sequenceFiles/sequenceFiles/*/*.pkl"),
    ]
    found = [path for path in found if path.parent.name in ("train", "validation", "test")]
    if not found:
        raise InputError(f"{download.path} is not 3DPW. Expected sequenceFiles/test/NAME.pkl.")
    for path in sorted(path for path in found if not path.name.startswith(".")):
        with samples.reading(path, "a pickle of one of 3DPW's sequences"):
            photos = (download.images or download.path / "imageFiles") / path.stem
            people = list(_samples(path, photos, bodies))
        yield from samples.in_groups(path.parent.name, people)


def _samples(path: Path, photos: Path, bodies: Gendered) -> Iterator[Sample]:
    file = safe_arrays.read(path)
    cameras, intrinsics = (safe_arrays.to_array(file[x]) for x in ("cam_poses", "cam_intrinsics"))
    for person, gender in enumerate(file["genders"]):
        keys = ("poses", "trans", "betas", "poses2d", "campose_valid")
        pose, shift, betas, detected, valid = (safe_arrays.to_array(file[x][person]) for x in keys)
        rows = np.flatnonzero(valid)
        for row, points in zip(rows, bodies.keypoints(gender, pose[rows], betas[:10]), strict=True):
            points = (points + shift[row]) @ cameras[row, :3, :3].T + cameras[row, :3, 3]
            flat = (points / points[:, 2:] @ intrinsics.T)[:, :2]
            outline = np.where(detected[row, 2] > 0, detected[row, :2], np.nan).T
            yield Sample(
                name=f"{path.stem}/{person}/{row}",
                picture=photos / f"image_{row:05}.jpg",
                crop=samples.around(outline if samples.has_enough(outline) else flat),
                keypoints_2d=flat,
                keypoints_3d=points,
            )
