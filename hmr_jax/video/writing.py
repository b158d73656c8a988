"""Writes a video a frame at a time."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from hmr_jax import files
from input_pipeline.videos import Frame

_TICK = Fraction(1, 90_000)


def write(path: Path, frames: Iterable[Frame], rate: float) -> None:
    """Write H.264 in the one form that every browser plays, keeping each frame's time."""
    with (
        files.replacing(path) as scratch,
        av.open(f"file:{scratch}", "w", "mp4", options={"movflags": "faststart"}) as container,
    ):
        options = {"preset": "superfast", "crf": "23"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.pix_fmt, codec.time_base = "yuv420p", _TICK
        codec.thread_type = "FRAME"  # It encodes while the next ones are drawn.
        for number, time, rgb in frames:
            if number == 0:  # Its colours are stored for squares of four pixels.
                codec.height, codec.width = (side + side % 2 for side in rgb.shape[:2])
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts, frame.time_base = round(time / _TICK), _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
