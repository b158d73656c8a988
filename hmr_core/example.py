"""The one record that every dataset is turned into."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from smpl_jax import NUM_BETAS, joints

AnyArray = Array | np.ndarray


class Example(NamedTuple):
    """A square crop and its labels, or a batch of them. A missing label is zero and unmarked.

    Attributes:
        image: RGB.
        box: The x, y, width and height that the crop covers in its source, before augmentation.
        keypoints_2d: `joints.KEYPOINTS`, in crop coordinates from -1 to 1.
        keypoints_3d: The same points, in metres and camera axes, from any origin.
        pose: Axis-angle, with the root in camera axes.
        camera: Weak perspective, for points measured from the skeleton's root joint.
        has_body: Covers `pose`, `betas` and `camera`.
        uvi: 255 U, 255 V and the part's number. It spans the crop, at its own resolution.
    """

    image: UInt8[AnyArray, "*b size size 3"]
    box: Float[AnyArray, "*b 4"]
    keypoints_2d: Float[AnyArray, "*b 24 2"]
    has_keypoints_2d: Bool[AnyArray, "*b 24"]
    keypoints_3d: Float[AnyArray, "*b 24 3"]
    has_keypoints_3d: Bool[AnyArray, "*b 24"]
    pose: Float[AnyArray, "*b 24 3"]
    betas: Float[AnyArray, "*b 10"]
    camera: Float[AnyArray, "*b 3"]
    has_body: Bool[AnyArray, "*b"]
    uvi: UInt8[AnyArray, "*b map map 3"]
    has_uvi: Bool[AnyArray, "*b"]


def unlabelled(image_size: int = 1, map_size: int = 1, **fields: Any) -> Example:
    """An example with the given fields, cast to their types, and every other one blank."""
    count = len(joints.KEYPOINTS)
    blank = Example(
        image=np.zeros((image_size, image_size, 3), np.uint8),
        box=np.zeros(4, np.float32),
        keypoints_2d=np.zeros((count, 2), np.float32),
        has_keypoints_2d=np.zeros(count, bool),
        keypoints_3d=np.zeros((count, 3), np.float32),
        has_keypoints_3d=np.zeros(count, bool),
        pose=np.zeros((24, 3), np.float32),
        betas=np.zeros(NUM_BETAS, np.float32),
        camera=np.zeros(3, np.float32),
        has_body=np.zeros((), bool),
        uvi=np.zeros((map_size, map_size, 3), np.uint8),
        has_uvi=np.zeros((), bool),
    )
    return blank._replace(**{k: np.asarray(v, getattr(blank, k).dtype) for k, v in fields.items()})


def stack(examples: Iterable[Example]) -> Example:
    """A batch of the examples."""
    return Example(*map(np.stack, zip(*examples, strict=True)))


def pack_uvi(uvi: Float[Array, "*b h w 3"]) -> UInt8[Array, "*b h w 3"]:
    """Quantise a map from `smpl_jax.render.uvi_map` as `Example.uvi` holds it."""
    return (uvi * np.array([255, 255, 1])).round().astype(np.uint8)


def unpack_uvi(uvi: UInt8[AnyArray, "*b h w 3"]) -> Float[AnyArray, "*b h w 3"]:
    """The inverse of `pack_uvi`."""
    return uvi / np.array([255, 255, 1], np.float32)
