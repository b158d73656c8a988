"""Reads videos a frame at a time."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from hmr_core import progress
from smpl_jax import InputError

# A playlist under a video's name would make FFmpeg open other files, or the network.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,gif",
    "protocol_whitelist": "file",
}
_MOST_PIXELS = 8192 * 4352


class Frame(NamedTuple):
    """A picture as a player shows it, and the seconds since the first."""

    number: int
    time: float
    rgb: np.ndarray


class Video:
    """A video's file. Each pass over it decodes it afresh.

    Attributes:
        size: Width and height, as shown.
        rate: Frames a second, on average.
        frames_read: In the latest pass.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.frames_read = path, 0
        with self._open() as (container, stream):
            self.rate = float(stream.average_rate or stream.guessed_rate or 25)
            self._count = stream.frames or round((container.duration or 0) / 1e6 * self.rate)
            self.size = _upright(next(container.decode(stream)), stream).shape[1::-1]

    def __iter__(self) -> Iterator[Frame]:
        """Every frame, with a progress bar."""
        return progress.shown(self.frames(lambda _: True), self.path.name, self._count)

    def frames(self, is_wanted: Callable[[int], bool]) -> Iterator[Frame]:
        """Some frames, by number. Making pictures of the others would cost more than decoding."""
        with self._open() as (container, stream):
            time, start = -1 / self.rate, None
            for number, frame in enumerate(container.decode(stream)):
                start = (frame.time or 0) if start is None else start
                stamp = (frame.time or 0) - start
                # Stamps can be missing, or start again where recordings were joined.
                time = stamp if stamp > time + 1e-4 else time + 1 / self.rate
                self.frames_read = number + 1
                if is_wanted(number):
                    yield Frame(number, time, _upright(frame, stream, self.size))

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:
            with av.open(f"file:{self.path}", options=_OPTIONS) as container:
                stream = container.streams.video[0]
                if stream.codec_context.width * stream.codec_context.height > _MOST_PIXELS:
                    raise InputError(f"{self.path} is larger than 8K. Save a smaller copy.")
                yield container, stream
        except (av.FFmpegError, IndexError, StopIteration) as error:
            raise InputError(
                f"{self.path} is missing, cut off or not a video. Get it again, or save it as MP4."
            ) from error


def _upright(
    frame: av.VideoFrame, stream: av.VideoStream, size: tuple[int, ...] | None = None
) -> np.ndarray:
    """With square pixels, and at the first frame's `size` even if the stream changes its own."""
    turns = round(frame.rotation / 90)
    if size:
        width, height = size[::-1] if turns % 2 else size
    else:
        width, height = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
    rgb = frame.to_ndarray(width=width, height=height, format="rgb24")
    return np.ascontiguousarray(np.rot90(rgb, turns))
