"""Times `hmr-jax predict` from the shell, with its cache filled. See docs/results.md.

python benchmarks/predicting.py VIDEO FIRST LAST

FIRST to LAST are frames of the video that show one person.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from hmr_jax import files
from hmr_jax.video import writing
from input_pipeline.videos import Frame, Video


def main() -> None:
    """Print a row for each input."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("span", type=int, nargs=2)
    args = parser.parse_args()
    video, (first, last) = Video(args.video), args.span
    pictures = [frame.rgb for frame in video if first <= frame.number <= last]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files.write_picture(photo := folder / "photo.jpg", pictures[len(pictures) // 2])
        there_and_back = (pictures + pictures[::-1]) * 5
        for count in (9, len(pictures), len(there_and_back)):
            timed = (Frame(n, n / video.rate, x) for n, x in enumerate(there_and_back[:count]))
            writing.write(folder / f"{count}.mp4", timed, video.rate)
        for warm_up in (photo, folder / "9.mp4"):
            _predict(warm_up)
        box = ",".join(map(str, np.load(f"{photo}.npz")["box"][0]))

        print("| Input | Seconds | Frames a second | Peak memory |\n|---|---|---|---|")
        for label, flags in (("One photo with a box", ["--box", box]), ("One photo", [])):
            seconds, peak = statistics.median(_predict(photo, *flags) for _ in range(3))
            print(f"| {label} | {seconds:.1f} | | {peak:.2f} GB |", flush=True)
        for count in (len(pictures), len(there_and_back)):
            seconds, peak = _predict(folder / f"{count}.mp4")
            print(f"| {count} frames | {seconds:.1f} | {count / seconds:.1f} | {peak:.2f} GB |")


def _predict(source: Path, *flags: str) -> tuple[float, float]:
    """Seconds and gigabytes."""
    words = [sys.executable, "-m", "hmr_jax", "predict", source, "--out", source.parent, *flags]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"Predicting {source.name} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    main()
