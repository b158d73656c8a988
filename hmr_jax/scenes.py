"""A picture with the people to recover from it."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hmr_core import crops
from input_pipeline.photos import Photo, read_photo
from smpl_jax import InputError

Image = np.ndarray | str | os.PathLike[str]
Boxes = ArrayLike | Callable[[np.ndarray], ArrayLike] | None
"""Rows of x, y, width and height; what finds them in a picture; or none for the whole picture."""


@dataclasses.dataclass(frozen=True)
class Scene:
    """`Scene.of` makes one from what a user gave. `frame`, `time` and `tracks` are for videos."""

    image: np.ndarray
    boxes: np.ndarray
    margin: float
    focal_length: float
    tracks: np.ndarray
    frame: int = 0
    time: float = 0.0

    @classmethod
    def of(cls, image: Image, boxes: Boxes = None, focal_length: float | None = None) -> "Scene":
        """The focal length, in pixels, is else the one in a file's EXIF data or the diagonal."""
        is_file = isinstance(image, str | os.PathLike)
        rgb, recorded = read_photo(Path(str(image))) if is_file else Photo(np.asarray(image))
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise InputError(
                f"The image is {rgb.dtype} of shape {rgb.shape}. Give RGB bytes: uint8 of shape "
                "(height, width, 3)."
            )
        size = rgb.shape[1::-1]
        if focal_length is not None and not 0 < focal_length < np.inf:
            raise InputError(f"The focal length is {focal_length}. Give it in pixels, above 0.")
        focal_length = focal_length or recorded or float(np.hypot(*size))
        if boxes is None:
            return cls(rgb, np.array([[0.0, 0, *size]]), 1, focal_length, np.arange(1))
        checked = _checked(boxes(rgb) if callable(boxes) else boxes, size)
        return cls(rgb, checked, crops.MARGIN, focal_length, np.arange(len(checked)))

    def is_cut_off(self, row: int) -> bool:
        """Whether that box reaches the lower edge. One round the whole picture says nothing."""
        (_, top, *sides), size = self.boxes[row], np.array(self.image.shape[1::-1])
        return bool(top + sides[1] > 0.985 * size[1] and (sides < size).any())


def _checked(boxes: ArrayLike, size: tuple[int, ...]) -> np.ndarray:
    """The boxes, cut to the picture."""
    given = np.asarray(boxes, float)
    if given.size and (given.shape[-1:] != (4,) or given.ndim > 2):
        raise InputError(f"The boxes have shape {given.shape}. Give rows of x, y, width, height.")
    given = given.reshape(-1, 4)
    clipped = crops.clip_boxes(given, size)
    for box, extent in zip(given, clipped[:, 2:], strict=True):
        if not (np.isfinite(box).all() and (extent > 1).all()):
            raise InputError(
                f"The box {','.join(f'{x:g}' for x in box)} covers nothing of a {size[0]} by "
                f"{size[1]} picture. Give x, y, width and height in pixels."
            )
    return clipped
