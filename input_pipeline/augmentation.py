"""Cuts the network's crop from a stored example, moving the image and every label together."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from hmr_core import crops
from hmr_core.example import Example
from input_pipeline import spoiling
from input_pipeline.encoding import decode_images
from smpl_jax import joints, parts

CONTEXT = 1.4
"""A stored example's side over its crop's, which leaves room to turn and zoom out."""

_MIRRORED_KEYPOINTS = joints.mirror_indices(joints.KEYPOINTS)
_TOP_DOWN = np.array(
    [
        joints.indices((f"left_{name}", f"right_{name}"), joints.KEYPOINTS)
        for name in ("shoulder", "hip", "ankle")
    ]
)
_BYTES = np.arange(256)
_MIRRORED_UVI = np.stack([255 - _BYTES, _BYTES, np.resize(parts.MIRROR, 256)], -1).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """The fields of `config.augmentation`. Amounts are drawn uniformly, either way.

    Attributes:
        rotation: Degrees.
        scale: A share of the crop's side.
        shift: A share of the crop's side.
        color: A share of each channel's value.
        flip: A probability.
        occlusion: The probability that a rectangle hides part of the crop. Labels still describe
            what is behind it.
        truncation: The probability that an upright person is cut off between chest and ankles, by
            the photo's edge or by something in front, and that the crop holds only what is left.
        bystander: The probability that someone else stands close by, given a UVI map to cut
            them out with.
        softening: The probability that a person who is not cut off is blurred. Those cut off are
            enlarged, and a network would otherwise learn that only blurred people lack legs.
        sharpening: The probability that edges and grain are made stronger, for the same reason.
        fading: The probability of dull colours and dim light.
        uv_mirror: Not a field of the config: `smpl_jax.companions.uv_mirror`, for a body whose
            charts do not simply reverse U in a mirror.
    """

    rotation: float = 0.0
    scale: float = 0.0
    shift: float = 0.0
    color: float = 0.0
    flip: float = 0.0
    occlusion: float = 0.0
    truncation: float = 0.0
    bystander: float = 0.0
    softening: float = 0.0
    sharpening: float = 0.0
    fading: float = 0.0
    uv_mirror: np.ndarray | None = None


class View(NamedTuple):
    """A change of crop coordinates: mirror, turn clockwise by radians, zoom, then shift."""

    flip: bool = False
    angle: float = 0.0
    zoom: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)
    uv_mirror: np.ndarray | None = None


def augment(
    stored: Example, amounts: Augmentation, rng: np.random.Generator, image_size: int, map_size: int
) -> Example:
    """A random crop. With no amounts it is the plain one that evaluation uses."""
    angle, scale, x, y, *gains = rng.uniform(-1, 1, 7)
    view = View(
        flip=rng.random() < amounts.flip,
        angle=np.radians(amounts.rotation * angle),
        zoom=CONTEXT / (1 + amounts.scale * scale),
        shift=(2 * amounts.shift * x, 2 * amounts.shift * y),
        uv_mirror=amounts.uv_mirror,
    )

    def happens(probability: float) -> bool:
        return probability > 0 and rng.random() < probability

    if stored.has_uvi and happens(amounts.bystander):
        stored = stored._replace(image=(image := np.array(stored.image)))
        spoiling.add_bystander(image, np.asarray(stored.uvi), rng)
    if truncated := happens(amounts.truncation):
        stored = _truncate(stored, rng)
    example = reframe(stored, view, image_size, map_size)
    image = cv2.transform(np.asarray(example.image), np.diag(1 + amounts.color * np.array(gains)))
    if happens(amounts.occlusion):
        spoiling.occlude(image, rng)
    for probability, spoil in (
        (0 if truncated else amounts.softening, spoiling.soften),
        (amounts.sharpening, spoiling.sharpen),
        (amounts.fading, spoiling.fade),
    ):
        image = spoil(image, rng) if happens(probability) else image
    corner, side = stored.box[:2], stored.box[2:]
    box = np.concatenate([corner + (side - side / CONTEXT) / 2, side / CONTEXT])
    return example._replace(image=image, box=box)


def augment_stored(
    encoded: Example, seed: Sequence[int], amounts: Augmentation, sizes: tuple[int, int]
) -> Example:
    """`augment` for an example whose pictures are still encoded."""
    return augment(decode_images(encoded), amounts, np.random.default_rng(seed), *sizes)


def reframe(example: Example, view: View, image_size: int, map_size: int) -> Example:
    """The same person through another view."""
    if view.flip:  # Turning the other way first gives the same, and mirrors fewer pixels.
        opposite = View(False, -view.angle, view.zoom, (-view.shift[0], view.shift[1]))
        return _mirror(reframe(example, opposite, image_size, map_size), view.uv_mirror)
    turn = Rotation.from_rotvec([0, 0, view.angle])
    matrix = turn.as_matrix()
    affine = np.column_stack([view.zoom * matrix[:2, :2], view.shift])

    def warp(image: np.ndarray, size: int, smooth: bool) -> np.ndarray:
        to_crop = crops.pixels_to_crop(np.array([0, 0, *image.shape[1::-1]], float))
        return crops.warp(image, affine @ np.vstack([to_crop, [0, 0, 1]]), size, smooth)

    pose, camera = np.array(example.pose), np.array(example.camera)
    if example.has_body:
        pose[0] = (turn * Rotation.from_rotvec(pose[0])).as_rotvec()
        camera[0] *= view.zoom
        camera[1:] = matrix[:2, :2] @ camera[1:] + np.array(view.shift) / camera[0]
    keypoints_2d = crops.transform(affine, np.asarray(example.keypoints_2d))
    return example._replace(
        image=warp(np.asarray(example.image), image_size, smooth=True),
        uvi=warp(np.asarray(example.uvi), map_size, smooth=False),
        keypoints_2d=(keypoints_2d * example.has_keypoints_2d[:, None]).astype(np.float32),
        keypoints_3d=example.keypoints_3d @ matrix.T.astype(np.float32),
        pose=pose,
        camera=camera,
    )


def _mirror(example: Example, uv_mirror: np.ndarray | None) -> Example:
    uvi = cv2.flip(np.asarray(example.uvi), 1)
    mirrored = cv2.LUT(uvi, _MIRRORED_UVI[None]) * (uvi[..., 2:] > 0)
    if uv_mirror is not None:
        u, v, part = np.moveaxis(uvi, -1, 0)
        mirrored[..., :2] = uv_mirror[part, v, u]
    return example._replace(
        image=cv2.flip(np.asarray(example.image), 1),
        uvi=mirrored,
        keypoints_2d=example.keypoints_2d[_MIRRORED_KEYPOINTS] * np.array([-1, 1], np.float32),
        has_keypoints_2d=example.has_keypoints_2d[_MIRRORED_KEYPOINTS],
        keypoints_3d=example.keypoints_3d[_MIRRORED_KEYPOINTS] * np.array([-1, 1, 1], np.float32),
        has_keypoints_3d=example.has_keypoints_3d[_MIRRORED_KEYPOINTS],
        pose=joints.mirror_pose(np.asarray(example.pose)),
        camera=example.camera * np.array([1, -1, 1], np.float32),
    )


def _truncate(stored: Example, rng: np.random.Generator) -> Example:
    """The stored example that the upper part of this one would have been."""
    points = np.asarray(stored.keypoints_2d[stored.has_keypoints_2d])
    levels = np.where(stored.has_keypoints_2d, stored.keypoints_2d[:, 1], np.nan)[_TOP_DOWN]
    shoulders, hips, ankles = np.fmax.reduce(levels, axis=1)
    if not shoulders < hips < ankles:  # Nobody frames half of a handstand.
        return stored
    top, height = points[:, 1].min(), np.ptp(points[:, 1])
    cut = max(top + height * rng.uniform(0.3, 0.85), (2 * shoulders + hips) / 3)
    sides = points[points[:, 1] <= cut, 0]
    corners = np.array([(sides.min(), top), (sides.max(), cut)])
    corners += height * np.array([(-0.05, -0.03), (0.05, 0)])
    side = crops.square_box(corners, crops.MARGIN * CONTEXT)[2]
    if not 0.4 < side < 2:
        return stored

    # Some are framed loosely, which keeps them as sharp as whole people.
    zoom = (2 / side) ** min(1, rng.uniform(0.2, 3))
    x, y = -zoom * corners.mean(axis=0)
    upper = reframe(stored, View(zoom=zoom, shift=(x, y)), len(stored.image), len(stored.uvi))
    row = (zoom * cut + y + 1) / 2 * len(upper.image)
    spoiling.cover_below(np.asarray(upper.image), int(row), rng)
    return upper
