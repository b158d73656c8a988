"""Reads photos, and turns one with 2D keypoints into a stored example."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from hmr_core import crops
from hmr_core.example import Example, unlabelled
from input_pipeline.augmentation import CONTEXT
from smpl_jax import InputError, joints

_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".heif")
_LARGEST_SIDE = 320  # Just over the 224 pixels of the paper's crops, with their context.


def find_photos(folder: Path) -> list[Path]:
    """The photos below a folder, by their endings. Hidden files are not photos."""
    found = (path for path in folder.rglob("[!.]*") if path.suffix.lower() in _ENDINGS)
    return sorted(path for path in found if not path.is_dir())


def read_photo(path: Path) -> np.ndarray:
    """The photo as RGB bytes."""
    content = np.fromfile(path, np.uint8) if path.is_file() else np.zeros(0, np.uint8)
    image = cv2.imdecode(content, cv2.IMREAD_COLOR_RGB) if content.size else None
    if image is None:
        raise InputError(
            f"{path} is missing, cut off or not a picture. Get it again, or save it as JPEG or PNG."
        )
    return image


def keypoint_example(
    photo: np.ndarray,
    outline: Float[np.ndarray, "n 2"],
    keypoints: Float[np.ndarray, "k 3"],
    names: Sequence[str],
    margin: float,
) -> Example:
    """An example whose crop is `margin` times the square round `outline`.

    Each keypoint is x and y in pixels, then whether it is labelled.
    """
    box = crops.square_box(outline, margin * CONTEXT)
    to_crop = crops.pixels_to_crop(box)
    ordered = joints.remap(keypoints, names, joints.KEYPOINTS)
    known = ordered[:, 2] > 0
    return unlabelled(
        image=crops.warp(photo, to_crop, min(int(np.ceil(box[2])), _LARGEST_SIDE)),
        box=box,
        keypoints_2d=np.where(known[:, None], crops.transform(to_crop, ordered[:, :2]), 0),
        has_keypoints_2d=known,
    )
