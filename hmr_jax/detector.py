"""Finds the people in a picture."""

from pathlib import Path

import cv2
import jax
import numpy as np
import scipy.special
from jaxtyping import Float

from hmr_core import crops, detr
from hmr_core.trunks import pretrained
from hmr_jax import programs
from smpl_jax import InputError

NAME = "facebook/detr-resnet-50"
# A picture is scaled into one of these, upright or on its side, so that few are ever compiled.
PHOTO_CANVAS, VIDEO_CANVAS = (544, 800), (288, 512)

_SURE = 0.85
_SMALLEST = 24  # Pixels of the canvas. Less shows no pose.
_SAME_PERSON = 0.75


class Detector:
    """DETR, from its download or from that file."""

    def __init__(self, file: str | Path = "") -> None:
        tensors, path = pretrained.read(str(file or NAME), "--detector")
        if "model.query_position_embeddings.weight" not in tensors:
            raise InputError(f"{path} is not the model.safetensors of {NAME}. Fetch that one.")
        self._weights = jax.device_put(detr.arrange(tensors))
        self._detect = programs.remembered(detr.detect)

    def __call__(
        self, image: np.ndarray, canvas: tuple[int, int] = PHOTO_CANVAS
    ) -> Float[np.ndarray, "people 4"]:
        """Each person's x, y, width and height in pixels, the largest first."""
        shape = np.array(image.shape[:2])
        room = np.array(canvas if shape[0] <= shape[1] else canvas[::-1])
        zoom = (room / shape).min()
        height, width = size = np.maximum(np.round(zoom * shape), 1).astype(np.int32)
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        padded = np.zeros((*room, 3), np.uint8)
        padded[:height, :width] = cv2.resize(image, (width, height), interpolation=method)
        logits, found = jax.device_get(self._detect(self._weights, padded, size))

        scores = scipy.special.softmax(logits, axis=-1)[:, detr.PERSON]
        found = (
            found[np.argsort(-scores)[: np.count_nonzero(scores > _SURE)]] * np.tile(shape, 2)[::-1]
        )
        boxes = np.hstack([found[:, :2] - found[:, 2:] / 2, found[:, 2:]])
        boxes = crops.clip_boxes(boxes, image.shape[1::-1])
        repeats = np.tril(crops.overlaps(boxes, boxes) > _SAME_PERSON, -1).any(axis=1)
        sides = boxes[:, 2:]
        boxes = boxes[~repeats & (zoom * sides.max(axis=1) >= _SMALLEST) & (sides.min(axis=1) > 2)]
        return boxes[np.argsort(-boxes[:, 2] * boxes[:, 3])]
