"""Backgrounds for generated people: cuts of the user's photos, or drawn clutter."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from hmr_core import crops
from input_pipeline.photos import find_files, read_photo
from smpl_jax import InputError


def find(folder: str) -> list[Path]:
    """The photos below a folder; none if no folder is named."""
    if not folder:
        return []
    if not (photos := find_files(Path(folder))):
        raise InputError(f"{folder} holds no photos. Check data.generated.backgrounds.")
    return photos


def background(photos: Sequence[Path], size: int, rng: np.random.Generator) -> np.ndarray:
    """A square RGB image."""
    if not photos:
        return _clutter(size, rng)
    photo = read_photo(photos[int(rng.integers(len(photos)))]).rgb
    side = min(photo.shape[:2]) * rng.uniform(0.4, 1)
    corner = rng.random(2) * (np.array(photo.shape[1::-1]) - side)
    return crops.warp(photo, crops.pixels_to_crop(np.array([*corner, side, side])), size)


def _clutter(size: int, rng: np.random.Generator) -> np.ndarray:
    def colors(*shape: int) -> np.ndarray:
        return rng.normal(rng.uniform(40, 215, (*shape, 1)), 25, (*shape, 3)).astype(np.float32)

    image = cv2.resize(colors(*rng.integers(1, 5, 2)), (size, size))
    for _ in range(rng.integers(12)):
        start, end = rng.integers(-size // 4, size + size // 4, (2, 2)).tolist()
        if rng.random() < 0.5:
            cv2.rectangle(image, start, end, colors().tolist(), cv2.FILLED)
        else:
            cv2.line(image, start, end, colors().tolist(), int(rng.integers(1, 2 + size // 20)))
    grain = cv2.resize(colors(*rng.integers(4, 48, 2)), (size, size)) - 128
    return np.clip(image + rng.uniform(0, 0.4) * grain, 0, 255).astype(np.uint8)
