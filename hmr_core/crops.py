"""Square crops of photos. Coordinates start at an image's corner, and a crop spans [-1, 1]."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

MARGIN = 1.2
"""A crop's side over the longer side of the person in it."""


def square_box(points: Float[np.ndarray, "n 2"], margin: float) -> Float[np.ndarray, "4"]:
    """The x, y, width and height of a square round the points, enlarged by `margin`."""
    low, high = points.min(axis=0), points.max(axis=0)
    side = margin * (high - low).max()
    return np.array([*(low + high - side) / 2, side, side])


def around_box(box: ArrayLike, margin: float = MARGIN) -> Float[np.ndarray, "4"]:
    """`square_box` round an x, y, width and height."""
    return square_box(np.cumsum(np.reshape(np.asarray(box, float), (2, 2)), axis=0), margin)


def pixels_to_crop(box: Float[np.ndarray, "4"]) -> Float[np.ndarray, "2 3"]:
    """The affine map that takes the box to [-1, 1]."""
    return np.column_stack([np.diag(2 / box[2:]), -2 * box[:2] / box[2:] - 1])


def cell_centres(size: int) -> Float[np.ndarray, "size size 2"]:
    """The (x, y) of each cell of a map."""
    line = (2 * np.arange(size, dtype=np.float32) + 1) / size - 1
    return np.stack(np.meshgrid(line, line), axis=-1)


def transform(affine: Float[np.ndarray, "2 3"], points: np.ndarray) -> np.ndarray:
    """Apply an affine map to (..., 2) points."""
    return points @ affine[:, :2].T + affine[:, 2]


def warp(
    image: np.ndarray, to_crop: Float[np.ndarray, "2 3"], size: int, smooth: bool = True
) -> np.ndarray:
    """Resample the image into a crop, black outside. Label maps must not be `smooth`."""
    affine = (to_crop + np.array([0, 0, 1])) * size / 2
    # Bilinear sampling skips pixels when it shrinks much, so shrink by averaging first.
    while smooth and np.hypot(*affine[0, :2]) < 0.6 and min(image.shape[:2]) > 1:
        halved = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        image, affine = halved, affine * [2, 2, 1]
    affine[:, 2] += affine[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from pixel centres.
    method = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST
    return cv2.warpAffine(image, affine, (size, size), flags=method)


def soften(crop: np.ndarray, detail: float) -> np.ndarray:
    """The crop as if it had been enlarged from that share of its side."""
    side = max(1, round(len(crop) * detail))
    return cv2.resize(cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA), crop.shape[:2])


def clip_boxes(boxes: Float[np.ndarray, "n 4"], size: Sequence[int]) -> Float[np.ndarray, "n 4"]:
    """What of each box lies in a picture of that width and height."""
    low, high = (np.clip(corner, 0, size) for corner in (boxes[:, :2], boxes[:, :2] + boxes[:, 2:]))
    return np.hstack([low, high - low])


def overlaps(
    first: Float[np.ndarray, "n 4"], second: Float[np.ndarray, "m 4"]
) -> Float[np.ndarray, "n m"]:
    """Intersection over union, for every pair of boxes."""
    a, b = first[:, None], second[None]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = np.maximum(ends - np.maximum(a[..., :2], b[..., :2]), 0).prod(axis=-1)
    return shared / (a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared + 1e-9)
