"""From a photo or a video to the people in it: the Python API behind `hmr-jax predict`."""

import functools
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from hmr_jax import programs, video
from hmr_jax.box_files import BoxFile
from hmr_jax.detector import VIDEO_CANVAS, Detector
from hmr_jax.people import People
from hmr_jax.recovery import Recovery
from hmr_jax.scenes import Boxes, Image, Scene
from smpl_jax import InputError

Given = ArrayLike | BoxFile | None
"""The boxes that a user gave, if any."""


class Predictor:
    """A trained model, ready for pictures. `hmr_jax.load` makes one and documents the arguments."""

    def __init__(
        self,
        model: str | Path,
        body: str | Path,
        trunk: str | Path,
        detector: str | Path,
        refine: bool | None,
    ) -> None:
        programs.keep_compiled()
        self.recovery = Recovery(model, body, trunk, refine)
        self.body = self.recovery.body
        self._detector_file = detector

    @functools.cached_property
    def detector(self) -> Detector:
        """It is loaded, and the first time downloaded, only when it is needed."""
        return Detector(self._detector_file)

    def predict(
        self,
        image: Image,
        boxes: Given = None,
        focal_length: float | None = None,
        *,
        whole_image: bool = False,
        smooth: bool = True,
        uvi: bool = False,
    ) -> People:
        """Recover the people in a photo or a video.

        Args:
            image: A photo's or a video's file, or RGB bytes of shape (height, width, 3).
            boxes: The x, y, width and height, in pixels, of what shows of each person. With
                none, a detector finds everyone.
            focal_length: In pixels. The default is from EXIF data, or else the diagonal.
            whole_image: One person fills the picture, so no detector is needed.
            smooth: Whether to smooth each person's motion in a video.
            uvi: Whether to keep the network's UVI maps.
        """
        if not (isinstance(image, str | os.PathLike) and video.is_video(Path(image))):
            scene = self.scene(image, boxes, focal_length, whole_image)
            return self.predict_scenes([scene], uvi)[0]

        from hmr_jax.video import smoothing, tracking  # Photos need none of their imports.
        from input_pipeline.videos import Video

        clip = Video(Path(image))
        if self._detects(boxes, whole_image):
            sighted = tracking.detected(clip, functools.partial(self.detector, canvas=VIDEO_CANVAS))
        elif isinstance(boxes, BoxFile):
            sighted = ((frame, boxes.in_frame(clip.path, frame.number)) for frame in clip)
        else:
            sighted = ((frame, boxes) for frame in clip)
        rows = self.recovery.rows(tracking.scenes(sighted, focal_length), uvi, quick=True)
        people = People.of(list(rows), self.body, clip.size, clip.rate)
        if self._detects(boxes, whole_image):
            people = tracking.without_glimpses(people, clip.frames_read)
        return smoothing.steady(people, smooth)

    def scene(
        self, image: Image, boxes: Given, focal_length: float | None, whole_image: bool
    ) -> Scene:
        """A photo and the people in it; see `predict`."""
        where: Boxes
        if isinstance(boxes, BoxFile):
            where = boxes.in_photo(Path(str(image)))
        else:
            where = (lambda rgb: self.detector(rgb)) if self._detects(boxes, whole_image) else boxes
        return Scene.of(image, where, focal_length)

    def predict_scenes(self, scenes: Sequence[Scene], uvi: bool = False) -> list[People]:
        """`predict` for several photos, whose people share batches."""
        rows = self.recovery.rows(scenes, uvi)
        return [
            People.of(list(itertools.islice(rows, len(x.boxes))), self.body, x.image.shape[1::-1])
            for x in scenes
        ]

    @staticmethod
    def _detects(boxes: Given, whole_image: bool) -> bool:
        if whole_image and boxes is not None:
            raise InputError("Give boxes or whole_image, but not both.")
        return boxes is None and not whole_image
