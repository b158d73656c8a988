"""Leeds Sports Pose and LSP Extended (Johnson and Everingham, 2010 and 2011)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.io

from hmr_core import crops
from input_pipeline.sources import samples
from input_pipeline.sources.samples import Download, Group, Sample
from smpl_jax import joints

_TRAINING_HALF = 1000


def groups(download: Download) -> Iterator[Group]:
    """The crop is the whole photo, so that it gives away no label."""
    # The third value marks hidden joints, whose positions are labelled all the same.
    points = samples.keypoints(_labels(download.path, (3, 14)).T[..., :2], joints.LSP)
    first, test = np.split(np.arange(len(points)), [_TRAINING_HALF])
    # Photos are ordered by sport, so every fifth is a fair sample.
    for split, rows in {
        "train": first[first % 5 > 0],
        "validation": first[::5],
        "test": test,
    }.items():
        named = ((f"im{row + 1:04}.jpg", points[row]) for row in rows)
        found = (Sample(name, download.path / "images" / name, None, x) for name, x in named)
        yield from samples.in_groups(split, found)


def extended_groups(download: Download) -> Iterator[Group]:
    """All are for training. The crop surrounds the labelled joints."""
    labels = _labels(download.path, (14, 3)).transpose(2, 0, 1)
    # Here the third value marks the joints that have a label at all.
    points = samples.keypoints(labels[..., :2], joints.LSP, labels[..., 2])
    usable = {f"im{row + 1:05}.jpg": x for row, x in enumerate(points) if samples.has_enough(x)}
    if dropped := len(points) - len(usable):
        download.notes.add(f"Left out {dropped} photos with under {samples.FEWEST_LABELS} labels.")
    margin = 1.1 * crops.MARGIN  # Hands, feet and unlabelled joints reach beyond the labels.
    found = (
        Sample(name, download.path / "images" / name, samples.around(x, margin), x)
        for name, x in usable.items()
    )
    yield from samples.in_groups("train", found)


def _labels(source: Path, leading: tuple[int, int]) -> np.ndarray:
    expected = f"joints of shape ({leading[0]}, {leading[1]}, photos), beside images/"
    with samples.reading(path := source / "joints.mat", expected):
        labels = scipy.io.loadmat(path)["joints"].astype(float)
        if labels.ndim != 3 or labels.shape[:2] != leading or not np.isfinite(labels).all():
            raise ValueError(f"its shape is {labels.shape}; check whether it is lsp or lspet")
    return labels
