"""What a dataset's reader is given and what it yields, with the helpers that all of them use."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

import smpl_jax
from hmr_core import crops
from smpl_jax import Body, InputError, Posed, joints

FEWEST_LABELS = 6
"""Fewer do not say where a person is, or how they stand."""

_PHOTOS_IN_A_GROUP, _POSED_AT_ONCE = 512, 32


@dataclasses.dataclass(frozen=True)
class Download:
    """What the user gave.

    Attributes:
        smpl: The file of `body`. Without one, parameters that are meant for SMPL are of no use.
        images: Where the pictures are, if not in their usual place.
        skip_damaged: Whether to leave out sequences that are known to be partly wrong.
        notes: What the reader wants the user to know.
    """

    path: Path
    body: Body
    smpl: Path | None = None
    images: Path | None = None
    skip_damaged: bool = False
    notes: set[str] = dataclasses.field(default_factory=set)

    def need_smpl(self, dataset: str) -> Path:
        """For a dataset whose only 3D labels are parameters."""
        if not self.smpl:
            raise InputError(f"{dataset}'s labels are SMPL's parameters. Give its file as --body.")
        return self.smpl


class Sample(NamedTuple):
    """One person in one picture. Keypoints are `joints.KEYPOINTS`, and NaN where unlabelled.

    Attributes:
        name: What comes before a first slash is the sample's group in reports.
        picture: A photo, or with `frame` a video.
        crop: The square that the network is to see, in pixels; none for the whole picture.
        keypoints_3d: Metres, in camera axes.
        pose: For the download's body, with the root in camera axes.
        projected: Where `keypoints_3d` are seen, if `keypoints_2d` were labelled apart from them.
        size: The width and height that the picture must have.
        mask: Where to read the crop from: a MATLAB 7.3 file with a mask for each frame.
    """

    name: str
    picture: Path
    crop: Float[np.ndarray, "4"] | None
    keypoints_2d: Float[np.ndarray, "24 2"] | None = None
    keypoints_3d: Float[np.ndarray, "24 3"] | None = None
    pose: Float[np.ndarray, "24 3"] | None = None
    betas: Float[np.ndarray, "10"] | None = None
    frame: int | None = None
    projected: Float[np.ndarray, "24 2"] | None = None
    size: tuple[int, int] | None = None
    mask: Path | None = None


class Group(NamedTuple):
    """Some photos, or frames of one video in order."""

    split: str
    samples: list[Sample]


def in_groups(split: str, samples: Iterable[Sample]) -> Iterator[Group]:
    """Photos, a few hundred at a time."""
    remaining = iter(samples)
    while some := list(itertools.islice(remaining, _PHOTOS_IN_A_GROUP)):
        yield Group(split, some)


@contextlib.contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Blame the file for whatever goes wrong while it is read and taken apart."""
    if not path.exists():
        raise InputError(f"{path} is missing. Expected {expected}.")
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each format's library has its own ways to fail.
        fault = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} is cut off or is not {expected} ({fault}).") from error


def keypoints(points: Any, names: Sequence[str], known: Any = True) -> Float[np.ndarray, "*b 24 d"]:
    """From a dataset's own order. Names that we have no keypoint for are dropped."""
    points = np.asarray(points, float)
    if points.shape[-2] != len(names):
        raise ValueError(f"{points.shape[-2]} joints, not {len(names)}")
    marked = np.broadcast_to(known, points.shape[:-1])[..., None]
    ordered = joints.remap(np.concatenate([points, marked], axis=-1), names, joints.KEYPOINTS)
    return np.where(ordered[..., -1:] > 0, ordered[..., :-1], np.nan)


def around(points: Float[np.ndarray, "n 2"], margin: float = crops.MARGIN) -> np.ndarray:
    """The crop round the points that are not NaN."""
    return crops.square_box(points[np.isfinite(points).all(axis=-1)], margin)


def around_mask(mask: np.ndarray, margin: float = crops.MARGIN) -> np.ndarray:
    """The crop round the pixels that are set."""
    ends = [np.flatnonzero(mask.any(axis=axis))[[0, -1]] + [0, 1] for axis in (0, 1)]
    return around(np.transpose(ends), margin)


def centred(centre: Any, scale: float) -> np.ndarray:
    """The crop that MPII's convention gives, in which a scale of 1 is 200 pixels."""
    return np.array([*(np.asarray(centre) - 100 * scale), 200 * scale, 200 * scale])


def has_enough(points: Float[np.ndarray, "24 2"]) -> bool:
    """Whether there are `FEWEST_LABELS`, not all in one place."""
    known = points[np.isfinite(points).all(axis=-1)]
    return len(known) >= FEWEST_LABELS and bool(np.ptp(known, axis=0).any())


def posed(body: Body, pose: np.ndarray, betas: np.ndarray) -> Iterator[Posed]:
    """Each row's mesh, from batches of one size so that one is ever compiled."""
    betas = np.broadcast_to(betas, (len(pose), smpl_jax.NUM_BETAS))
    for start in range(0, len(pose), _POSED_AT_ONCE):
        rows = np.arange(start, start + _POSED_AT_ONCE) % len(pose)
        batch = smpl_jax.forward(body, pose[rows].reshape(-1, 24, 3), betas[rows])
        each = zip(*map(np.asarray, batch), strict=True)
        yield from itertools.starmap(Posed, itertools.islice(each, len(pose) - start))
