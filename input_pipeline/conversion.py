"""Turns a download's samples into a dataset: reads pictures, cuts crops and completes labels."""

import functools
import itertools
import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hmr_core import crops
from hmr_core.example import Example, stack, unlabelled
from input_pipeline import body_labels, writing
from input_pipeline.augmentation import CONTEXT
from input_pipeline.photos import read_photo
from input_pipeline.sources import samples
from input_pipeline.sources.samples import Download, Group, Sample
from input_pipeline.videos import Video
from smpl_jax import InputError, joints, prior

_LOG = logging.getLogger(__name__)

_LARGEST_SIDE = 320  # Just over the 224 pixels of the paper's crops, with their context.
_BATCH = 32
_SLACK = 2  # Labels may outlast their video by so many samples before it counts as cut off.


def convert(
    name: str, read: Callable[[Download], Iterator[Group]], download: Download, out: Path
) -> None:
    """Write the dataset, and log what a user should know about it."""
    writing.refuse_existing(out)
    # A first pass over the labels finds a missing file now, and not after an hour.
    total, with_bodies = 0, set()
    for split, some in read(download):
        total += len(some)
        if split == "train" and any(x.keypoints_3d is not None or x.pose is not None for x in some):
            with_bodies.add(split)
        # Other splits keep bodies only if they are the labels, so that any model can be scored.
        with_bodies |= {split for x in some if x.pose is not None and x.projected is not None}
        for path in dict.fromkeys(path for x in some for path in (x.picture, x.mask) if path):
            if not path.is_file():
                raise InputError(f"{path} is missing, though it has labels. Unpack it there.")
    for note in sorted(download.notes):
        _LOG.info("%s", note)

    def shard(split: str, some: list[Sample]) -> writing.Shard:
        examples = functools.partial(
            _examples, some, download, split in with_bodies, split == "train"
        )
        return writing.Shard(
            split, examples, pickle.dumps((split, some, download.body.fingerprint))
        )

    shards = (shard(*group) for group in read(download) if group.samples)
    facts = writing.labelled_for(download.body, with_bodies) if with_bodies else {}
    sizes = writing.write(out, name, shards, total, facts)
    _LOG.info("Wrote %s: %s", out, ", ".join(f"{size} {split}" for split, size in sizes.items()))


def _examples(
    some: Sequence[Sample], download: Download, keep_bodies: bool, fit: bool
) -> Iterator[writing.Named]:
    cut = (_cut(sample, picture) for sample, picture in _with_pictures(some))
    pose_prior = prior.load()
    while chunk := list(itertools.islice(cut, _BATCH)):
        # The last batch repeats an example, so that nothing is compiled twice.
        _, _, labels, seen = zip(*chunk, *chunk[-1:] * (_BATCH - len(chunk)), strict=True)
        batch = stack(labels)
        if keep_bodies and fit:
            batch = body_labels.with_fits(batch, download.body, pose_prior)
        # A body that is not placed leaves only its keypoints.
        batch = body_labels.with_maps(batch, np.where(keep_bodies, seen, np.nan), download.body)
        for row, (name, image, _, _) in enumerate(chunk):
            yield name, Example(*(field[row] for field in batch))._replace(image=image)


def _with_pictures(some: Sequence[Sample]) -> Iterator[tuple[Sample, np.ndarray]]:
    if some[0].frame is None:
        read = functools.lru_cache(1)(read_photo)  # A photo's people come one after another.
        yield from ((sample, read(sample.picture).rgb) for sample in some)
        return
    wanted = {sample.frame: sample for sample in some}
    video = Video(some[0].picture)
    for frame in video.frames(set(wanted).__contains__):
        yield wanted.pop(frame.number), frame.rgb
    if len(wanted) > _SLACK:
        raise InputError(
            f"{video.path} is cut off: it has {video.frames_read} frames, and labels up to frame "
            f"{some[-1].frame}. Download or unpack it again."
        )


def _cut(sample: Sample, picture: np.ndarray) -> tuple[str, np.ndarray, Example, np.ndarray]:
    """The name, the stored picture, the labels, and where the 3D keypoints are in the crop."""
    size = picture.shape[1::-1]
    if sample.size not in (None, size):
        raise InputError(
            f"{sample.picture} is {size} pixels as a viewer shows it, but its labels are for "
            f"{sample.size}. Give the photo as it was when it was labelled."
        )
    crop = _masked(sample) if sample.mask else sample.crop
    box = crops.around_box((0, 0, *size) if crop is None else crop, CONTEXT)
    if not (np.isfinite(box).all() and box[2] > 2):
        raise InputError(f"The box of {sample.name} is empty. Give labels in pixels.")
    to_crop = crops.pixels_to_crop(box)

    def points(values: np.ndarray | None, width: int) -> np.ndarray:
        return np.full((len(joints.KEYPOINTS), width), np.nan) if values is None else values

    flat, in_space = (
        crops.transform(to_crop, points(sample.keypoints_2d, 2)),
        points(sample.keypoints_3d, 3),
    )
    body: Any = {"pose": sample.pose, "betas": sample.betas, "has_body": True}
    if not all(value is not None and np.isfinite(value).all() for value in body.values()):
        body = {}
    labels = unlabelled(
        box=box,
        keypoints_2d=np.nan_to_num(flat, posinf=0, neginf=0),
        has_keypoints_2d=np.isfinite(flat).all(axis=-1),
        keypoints_3d=np.nan_to_num(in_space, posinf=0, neginf=0),
        has_keypoints_3d=np.isfinite(in_space).all(axis=-1),
        **body,
    )
    seen = flat if sample.projected is None else crops.transform(to_crop, sample.projected)
    image = crops.warp(picture, to_crop, min(int(np.ceil(box[2])), _LARGEST_SIDE))
    return sample.name, image, labels, seen


def _masked(sample: Sample) -> np.ndarray | None:
    """The square round the frame's mask, or the sample's own crop if it has none."""
    assert sample.mask is not None and sample.frame is not None
    with samples.reading(sample.mask, "a MATLAB 7.3 file of Masks"), h5py.File(sample.mask) as file:
        if sample.frame >= len(file["Masks"]):
            return sample.crop
        mask = file[file["Masks"][sample.frame, 0]][:].T
    return samples.around_mask(mask, margin=1) if mask.any() else sample.crop
