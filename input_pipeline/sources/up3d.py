"""UP-3D (Lassner et al., 2017)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import smpl_jax
from input_pipeline.photos import read_photo
from input_pipeline.sources import samples
from input_pipeline.sources.samples import Download, Group, Sample
from smpl_jax import joints, safe_arrays

_LISTS = {"train": "train.txt", "validation": "val.txt", "test": "test.txt"}


def groups(download: Download) -> Iterator[Group]:
    """Each sample's group is the dataset that its photo came from."""
    download.need_smpl("UP-3D")
    folder = next((x for x in [download.path / "up-3d"] if x.is_dir()), download.path)
    for split, file in _LISTS.items():
        with samples.reading(folder / file, "a list of lines like /01129_image.png"):
            if not (lines := (folder / file).read_text("utf-8-sig").split()):
                raise ValueError("it is empty")
        prefixes = (line.strip("/").removesuffix("_image.png") for line in lines)
        yield from samples.in_groups(split, (_sample(download, folder, x) for x in prefixes))


def _sample(download: Download, folder: Path, prefix: str) -> Sample:
    with samples.reading(path := folder / f"{prefix}_dataset_info.txt", "words like: lsp 17"):
        subset = path.read_text("utf-8-sig").split()[0]
    with samples.reading(path := folder / f"{prefix}_joints.npy", "an array of shape (3, 14)"):
        x, y, visible = np.load(path)
        labels = samples.keypoints(np.column_stack([x, y]), joints.LSP, visible)
    with samples.reading(path := folder / f"{prefix}_fit_crop_info.txt", "six whole numbers"):
        height, width, top, bottom, left, right = map(int, path.read_text("utf-8-sig").split())
        zoom = (height / (bottom - top) + width / (right - left)) / 2
    with samples.reading(path := folder / f"{prefix}_render_light.png", "the fit, on white"):
        drawn = read_photo(path).rgb.min(axis=-1) < 255
        crop = samples.around_mask(drawn)
    with samples.reading(path := folder / f"{prefix}_body.pkl", "UP-3D's pickle of a fit"):
        file = safe_arrays.read(path)
        keys = ("pose", "betas", "trans", "rt", "t", "f")
        angles, betas, shift, turn, place, focal = (
            np.array(safe_arrays.to_array(file[key]), float).ravel() for key in keys
        )
        pose, betas, camera = angles.reshape(24, 3), betas[:10], Rotation.from_rotvec(turn)
        points = np.asarray(smpl_jax.forward_joints(download.body, pose, betas).keypoints)
        points = camera.apply(points + shift) + place
    pose[0] = (camera * Rotation.from_rotvec(pose[0])).as_rotvec()
    # The camera is that of a resized crop of the photo.
    in_fit = focal * points[:, :2] / points[:, 2:] + np.array([width, height]) / 2
    return Sample(
        name=f"{subset}/{prefix}",
        picture=folder / f"{prefix}_image.png",
        crop=crop,
        keypoints_2d=labels,
        keypoints_3d=points,
        projected=in_fit / zoom + (left, top),
        pose=pose,
        betas=betas,
    )
