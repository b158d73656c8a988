"""Counts a video's identities, and measures what smoothing does. See docs/results.md.

python -m benchmarks.tracking VIDEO
"""

import argparse
from pathlib import Path

import numpy as np

import hmr_jax
from hmr_jax.video import smoothing


def main() -> None:
    """Print a row for each track."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    path = parser.parse_args().video
    raw = hmr_jax.load().predict(path, smooth=False)
    print("| Track | Frames | Rows | Acceleration, m/s², raw | Smooth |\n|---|---|---|---|---|")
    for track, person in raw.tracks():
        unbroken = person.frame[2:] - person.frame[:-2] == 2
        changes = (np.diff(x.joints, 2, axis=0) for x in (person, smoothing.steady(person, True)))
        before, after = (
            np.linalg.norm(x[unbroken], axis=-1).mean() * raw.frame_rate**2 for x in changes
        )
        span = f"{person.frame[0]} to {person.frame[-1]}"
        print(f"| {track} | {span} | {len(person)} | {before:.1f} | {after:.1f} |")


if __name__ == "__main__":
    main()
