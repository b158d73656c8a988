"""Follows people through a video: a box for each in every frame, and an identity."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from hmr_core import crops
from hmr_jax.people import People
from hmr_jax.scenes import Boxes, Scene
from input_pipeline.videos import Frame

LONGEST_GAP = 2.0
"""Seconds for which someone can be out of sight and keep their identity."""
SHORTEST_TRACK = 0.3
"""Seconds. Anything briefer is likelier to be the detector's mistake than a person."""

_STRIDE_SECONDS, _STRIDE_FRAMES = 0.8, 12
_LONGEST_HOLD = 3.0  # Seconds without a look, while the picture stays as it was.
_THUMBNAIL, _FEW_CELLS = 160, 4  # The smallest person whom the detector finds covers about 20.
_CHANGE, _SAME_COLOURS = 24, 0.95
_SLACK = 0.04  # How far someone may stray from their box, as a share of it.
_STAYED = 0.45  # Overlap times likeness, above which a box is interpolated.
_REACH, _SPEED = 0.5, 0.7  # How far from their forecast someone can be, in their size and a second.
_SLIVER = 0.4  # Of a track's usual height. A head alone gives no pose.
_BINS = 4

Detect = Callable[[np.ndarray], np.ndarray]
Sighted = Iterator[tuple[Frame, Boxes]]


class _Sighting(NamedTuple):
    """Boxes, each with a unit vector for the colours in it."""

    boxes: Float[np.ndarray, "n 4"]
    looks: Float[np.ndarray, "n colours"]

    @classmethod
    def of(cls, image: np.ndarray, boxes: np.ndarray) -> "_Sighting":
        looks = [_look(image, box) for box in boxes]
        return cls(boxes, np.reshape(looks, (-1, 2 * _BINS**3)))

    def still_holds(self, then: Frame, now: Frame) -> bool:
        """Whether nothing has changed outside the boxes, and their colours are the same."""
        zoom = _THUMBNAIL / max(now.rgb.shape[:2])
        size = np.ceil(zoom * np.array(now.rgb.shape[1::-1])).astype(int).tolist()
        small = (cv2.resize(x.rgb, size, interpolation=cv2.INTER_AREA) for x in (then, now))
        changed = cv2.absdiff(*small).max(axis=-1) > _CHANGE
        for box in zoom * self.boxes:
            slack = _SLACK * box[2:].max()
            left, top = np.maximum(box[:2] - slack, 0).astype(int)
            right, bottom = np.ceil(box[:2] + box[2:] + slack).astype(int)
            changed[top:bottom, left:right] = False
        alike = np.sum(self.looks * self.of(now.rgb, self.boxes).looks, axis=-1) > _SAME_COLOURS
        return bool(changed.sum() < _FEW_CELLS and alike.all())


def detected(frames: Iterable[Frame], detect: Detect) -> Sighted:
    """Every frame with its boxes. The detector looks only where guessing them would be unsafe."""

    def sight(frame: Frame) -> _Sighting:
        return _Sighting.of(frame.rgb, detect(frame.rgb))

    def after_first(span: Sequence[Frame], first: _Sighting, last: _Sighting) -> Sighted:
        likeness = crops.overlaps(first.boxes, last.boxes) * (first.looks @ last.looks.T)
        rows, columns = linear_sum_assignment(likeness, maximize=True)
        same = len(first.boxes) == len(last.boxes) and (likeness[rows, columns] > _STAYED).all()
        if same or len(span) == 2:
            for frame in span[1:-1]:
                share = (frame.time - span[0].time) / (span[-1].time - span[0].time)
                yield frame, (1 - share) * first.boxes[rows] + share * last.boxes[columns]
            yield span[-1], last.boxes
        else:  # Someone came, went or moved fast. Halving finds the very frame.
            half = len(span) // 2
            middle = sight(span[half])
            yield from after_first(span[: half + 1], first, middle)
            yield from after_first(span[half:], middle, last)

    remaining = iter(frames)
    span = [looked_at := next(remaining)]
    first, confirmed = sight(looked_at), False
    yield looked_at, first.boxes
    for frame in remaining:
        span.append(frame)
        if len(span) > _STRIDE_FRAMES or frame.time - span[0].time > _STRIDE_SECONDS - 1e-3:
            recent = frame.time - looked_at.time < _LONGEST_HOLD
            if confirmed and recent and first.still_holds(looked_at, frame):
                last = first
            else:
                looked_at, last = frame, sight(frame)
                confirmed = len(last.boxes) == len(first.boxes)  # One look may be a mistake.
            yield from after_first(span, first, last)
            span, first = [frame], last
    if len(span) > 1:
        yield from after_first(span, first, sight(span[-1]))


def scenes(sighted: Sighted, focal_length: float | None) -> Iterator[Scene]:
    """Each frame's scene, with its boxes' identities."""
    tracker = _Tracker()
    for frame, boxes in sighted:
        scene = Scene.of(frame.rgb, boxes, focal_length)
        tracks = tracker.identify(frame, _Sighting.of(frame.rgb, scene.boxes))
        yield dataclasses.replace(scene, tracks=tracks, frame=frame.number, time=frame.time)


def without_glimpses(people: People, frames: int) -> People:
    """Drop brief tracks, and slivers of people at the picture's edge. Number the rest from 0."""
    corners, heights = people.box[:, :2], people.box[:, 3]
    gaps = np.hstack([corners, people.image_size - corners - people.box[:, 2:]])
    slivers = gaps.min(axis=1) < 0.01 * people.image_size.max()
    for track in np.unique(people.track):
        own = people.track == track
        slivers[own] &= heights[own] < _SLIVER * np.median(heights[own])
    people = people[~slivers]
    least = min(round(SHORTEST_TRACK * people.frame_rate), frames)  # The video may be briefer.
    kept = people[np.bincount(people.track)[people.track] >= least]
    return dataclasses.replace(kept, track=np.unique(kept.track, return_inverse=True)[1])


@dataclasses.dataclass
class _Track:
    number: int
    box: np.ndarray
    look: np.ndarray
    frame: int
    time: float
    velocity: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))

    def costs(self, frame: Frame, seen: _Sighting) -> Float[np.ndarray, " n"]:
        """Below 1 for a box that could be this person."""
        waited, sizes = frame.time - self.time, seen.boxes[:, 2:].max(axis=-1)
        forecast = _centre(self.box) + self.velocity * min(waited, 1)
        size = np.maximum(sizes, self.box[2:].max())
        away = np.linalg.norm(_centre(seen.boxes) - forecast, axis=-1) / size
        resized = np.abs(np.log(sizes / self.box[2:].max()))
        costs = 0.6 * away / (_REACH + _SPEED * waited) + 0.3 * resized
        costs += 1.5 * (1 - seen.looks @ self.look)
        # A box that has hardly moved since the last frame is the same person in any light.
        stayed = crops.overlaps(self.box[None], seen.boxes)[0] > 0.6
        return np.where(stayed & (frame.number == self.frame + 1), costs / 2, costs)

    def move(self, frame: Frame, box: np.ndarray, look: np.ndarray) -> None:
        waited = frame.time - self.time
        share = 1 - np.exp(-waited / 0.4)
        self.velocity += share * ((_centre(box) - _centre(self.box)) / waited - self.velocity)
        self.look = _unit(self.look + share * (look - self.look))
        self.box, self.frame, self.time = box, frame.number, frame.time


class _Tracker:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._count = 0

    def identify(self, frame: Frame, seen: _Sighting) -> Int[np.ndarray, " n"]:
        self._tracks = [
            track
            for track in self._tracks
            if frame.time - track.time <= LONGEST_GAP or frame.number == track.frame + 1
        ]
        costs = np.array([track.costs(frame, seen) for track in self._tracks])
        costs = np.minimum(costs, 1).reshape(len(self._tracks), len(seen.boxes))
        numbers = np.full(len(seen.boxes), -1)
        for row, column in zip(*linear_sum_assignment(costs), strict=True):
            if costs[row, column] < 1:
                self._tracks[row].move(frame, seen.boxes[column], seen.looks[column])
                numbers[column] = self._tracks[row].number
        for column in np.flatnonzero(numbers < 0):
            box, look = seen.boxes[column], seen.looks[column]
            self._tracks.append(_Track(self._count, box, look, frame.number, frame.time))
            numbers[column], self._count = self._count, self._count + 1
        return numbers


def _look(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Roots of the colour histograms of the middle of the box's upper and lower halves."""
    middle = np.array([box[0] + box[2] / 4, box[1], box[2] / 2, box[3]])
    patch = crops.warp(image, crops.pixels_to_crop(middle), 32, smooth=False)
    halves = (
        cv2.calcHist([x], [0, 1, 2], None, [_BINS] * 3, [0, 256] * 3) for x in np.split(patch, 2)
    )
    return _unit(np.sqrt(np.ravel(list(halves))))


def _centre(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., :2] + boxes[..., 2:] / 2


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
