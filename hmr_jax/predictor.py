"""From a photo to the people in it: the Python API behind `hmr-jax predict`."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

import smpl_jax
from hmr_core import crops, refining
from hmr_core.example import AnyArray
from hmr_core.lens import Lens
from hmr_core.prediction import Prediction
from hmr_jax import devices, model_files
from hmr_jax.model import Model
from hmr_jax.people import KEYPOINT_NAMES, People
from input_pipeline.photos import read_photo
from smpl_jax import Body, InputError, cameras, joints, rotations
from smpl_jax.precision import matmul

Image = np.ndarray | str | os.PathLike[str]

_BATCH = 8


@dataclasses.dataclass(frozen=True)
class Scene:
    """A photo, with the people to look for in it. `Scene.of` checks them."""

    image: np.ndarray
    boxes: np.ndarray
    margin: float
    focal_length: float

    @classmethod
    def of(
        cls, image: Image, boxes: ArrayLike | None = None, focal_length: float | None = None
    ) -> "Scene":
        """See `Predictor.predict` for the arguments."""
        rgb = read_photo(Path(image)) if isinstance(image, str | os.PathLike) else np.asarray(image)
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise InputError(
                f"The image is {rgb.dtype} of shape {rgb.shape}. Give RGB bytes: uint8 of shape "
                "(height, width, 3)."
            )
        size = rgb.shape[1::-1]
        if focal_length is not None and not 0 < focal_length < np.inf:
            raise InputError(f"The focal length is {focal_length}. Give it in pixels, above 0.")
        focal_length = focal_length or float(np.hypot(*size))
        if boxes is None:
            return cls(rgb, np.array([[0.0, 0, *size]]), 1, focal_length)
        return cls(rgb, _checked_boxes(boxes, size), crops.MARGIN, focal_length)


class Predictor:
    """A trained model, ready for photos. `hmr_jax.load` makes one and documents the arguments."""

    def __init__(
        self, model: str | Path, body: str | Path, trunk: str | Path, refine: bool | None
    ) -> None:
        stored, variables = model_files.read(model)
        if stored["body"] and not body and not Path(model).is_dir():
            raise InputError(
                f"{model} was trained with {stored['body']}. Give that file as --body."
            )
        settings = stored["model"] | ({"trunk_weights": str(trunk)} if trunk else {})
        # Float32 whatever it was trained in, so that every machine gives the same answer.
        fields = {"body": str(body) or stored["body"], "model": settings, "precision": "float32"}
        self.model = Model({**stored, **fields})
        self.model.check_fingerprints(stored, model)
        self.body: Body = self.model.body
        self._variables = devices.replicate(variables)
        refine = stored.get("refine", False) if refine is None else refine
        self._knowledge = refining.knowledge(self.body) if refine else None

    def predict(
        self, image: Image, boxes: ArrayLike | None = None, focal_length: float | None = None
    ) -> People:
        """Recover the people in a photo.

        Args:
            image: A file, or RGB bytes of shape (height, width, 3).
            boxes: The x, y, width and height, in pixels, of what shows of each person. With
                none, the photo is taken to be framed round one person.
            focal_length: In pixels. The default is the photo's diagonal.
        """
        return self.predict_scenes([Scene.of(image, boxes, focal_length)])[0]

    def predict_scenes(self, scenes: Sequence[Scene]) -> list[People]:
        """`predict` for several photos, whose people share batches."""
        wanted = [(scene, box) for scene in scenes for box in scene.boxes]
        size = jax.local_device_count() * (1 if len(wanted) < _BATCH // 2 else _BATCH)
        rows = [
            row
            for start in range(0, len(wanted), size)
            for row in self._rows(wanted[start : start + size], size)
        ]
        remaining = iter(rows)
        return [People.of([next(remaining) for _ in scene.boxes], self.body) for scene in scenes]

    def predict_crops(self, images: AnyArray, lens: Lens | None = None) -> Prediction:
        """The prediction for crops of the network's size, refined if that is this one's way."""
        count = len(images) + -len(images) % jax.local_device_count()
        prediction = self.model.predict(self._variables, np.asarray(images), count)
        if self._knowledge:
            return refining.refine(prediction, self._knowledge, lens)
        return prediction

    def _rows(
        self, wanted: Sequence[tuple[Scene, np.ndarray]], size: int
    ) -> Iterable[dict[str, np.ndarray]]:
        images, squares, middles, focals = [], [], [], []
        for scene, box in [*wanted, *[wanted[-1]] * (size - len(wanted))]:
            square = crops.square_box(np.array([box[:2], box[:2] + box[2:]]), scene.margin)
            images.append(
                crops.warp(scene.image, crops.pixels_to_crop(square), self.model.sizes[0])
            )
            squares.append(square)
            middles.append(np.array(scene.image.shape[1::-1]) / 2)
            focals.append(scene.focal_length)
        square, middle, focal = (np.array(x, np.float32) for x in (squares, middles, focals))
        centre = square[:, :2] + square[:, 2:] / 2 - middle
        lens = Lens(*jax.device_put((centre / focal[:, None], square[:, 2] / 2 / focal)))
        prediction = self.predict_crops(np.stack(images), lens)
        placed = jax.device_get(_in_photo(prediction, lens, focal, middle, self.body))
        for row, (_, box) in enumerate(wanted):
            yield {"box": box} | {name: values[row] for name, values in placed.items()}


@jax.jit
def _in_photo(
    prediction: Prediction, lens: Lens, focal: jax.Array, middle: jax.Array, body: Body
) -> dict[str, jax.Array]:
    assert prediction.pose is not None and prediction.betas is not None
    root = matmul(lens.turn, rotations.axis_angle_to_matrix(prediction.pose[:, 0]))
    pose = prediction.pose.at[:, 0].set(rotations.matrix_to_axis_angle(root))
    mesh = smpl_jax.forward(body, pose, prediction.betas)
    translation = lens.place(prediction.camera) - mesh.joints[:, 0]
    vertices, skeleton, keypoints = (points + translation[:, None] for points in mesh)
    keypoints = keypoints[:, joints.indices(KEYPOINT_NAMES, body.keypoint_names)]
    return {
        "pose": pose,
        "betas": prediction.betas,
        "translation": translation,
        "joints": skeleton,
        "keypoints_2d": cameras.perspective(keypoints, focal, middle),
        "focal_length": jnp.asarray(focal),
        "vertices": vertices,
    }


def _checked_boxes(boxes: ArrayLike, size: tuple[int, ...]) -> np.ndarray:
    """The boxes, cut to the photo."""
    given = np.asarray(boxes, float)
    if given.size and (given.shape[-1:] != (4,) or given.ndim > 2):
        raise InputError(f"The boxes have shape {given.shape}. Give rows of x, y, width, height.")
    given = given.reshape(-1, 4)
    low, high = (np.clip(corner, 0, size) for corner in (given[:, :2], given[:, :2] + given[:, 2:]))
    for box, extent in zip(given, high - low, strict=True):
        if not (np.isfinite(box).all() and (extent > 1).all()):
            raise InputError(
                f"The box {','.join(f'{x:g}' for x in box)} covers nothing of a {size[0]} by "
                f"{size[1]} photo. Give x, y, width and height in pixels."
            )
    return np.hstack([low, high - low])
