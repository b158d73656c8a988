"""Changes to a crop's pixels that leave its labels true."""

import cv2
import numpy as np

from hmr_core import crops


def occlude(image: np.ndarray, rng: np.random.Generator) -> None:
    """Hide a rectangle."""
    height, width = np.ceil(len(image) * rng.uniform(0.1, 0.4, 2)).astype(int)
    top, left = rng.integers(0, len(image) - np.array([height, width]) + 1)
    image[top : top + height, left : left + width] = _blotches(height, width, rng)


def cover_below(image: np.ndarray, row: int, rng: np.random.Generator) -> None:
    """End the photo at that row, or put something in front from there down."""
    below = image[row:]
    below[:] = _blotches(len(below), len(image), rng) if rng.random() < 0.4 else 0


def add_bystander(image: np.ndarray, uvi: np.ndarray, rng: np.random.Generator) -> None:
    """Stand the person's mirror image beside them, in other colours, in front or behind."""
    size = image.shape[:2]
    person = cv2.resize((uvi[..., 2] > 0).astype(np.float32), size) > 0.5
    offset = len(image) * rng.uniform((0.18, -0.1), (0.45, 0.15)) * (rng.choice((-1, 1)), 1)
    move = np.column_stack([np.diag([-1, 1]), offset + np.array([len(image), 0])])
    other = cv2.warpAffine(person.astype(np.uint8), move, size, flags=cv2.INTER_NEAREST) > 0
    if rng.random() < 0.6:
        other &= ~person
    moved = cv2.warpAffine(image, move, size)
    np.copyto(
        image, cv2.transform(moved, np.diag(rng.uniform(0.5, 1.3, 3))), where=other[..., None]
    )


def soften(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The picture as if it had been enlarged from a smaller one."""
    return crops.soften(image, rng.uniform(0.3, 0.8))


def sharpen(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Crisper edges, and the grain of the same picture at half its size."""
    picture = image.astype(np.float32)
    edges = picture - cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.7, 1.4))
    fine = np.tile(picture[::-2, ::-2], (2, 2, 1))[: len(image), : len(image)]
    grain = (fine - cv2.blur(fine, (3, 3))).clip(-24, 24) * image.any(axis=-1, keepdims=True)
    picture += rng.uniform(0.3, 2.5) * edges + rng.uniform(0, 0.6) * grain
    return picture.clip(0, 255).astype(np.uint8)


def fade(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Duller colours, down to none, in dimmer light."""
    saturation = max(0, rng.uniform(-0.4, 0.8))
    return cv2.transform(
        image, rng.uniform(0.4, 1) * ((1 - saturation) / 3 + saturation * np.eye(3))
    )


def _blotches(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(rng.integers(0, 256, (*rng.integers(1, 5, 2), 3), np.uint8), (width, height))
