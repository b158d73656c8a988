"""Times `hmr-jax data prepare` on a stand-in for Human3.6M. See docs/performance.md.

python -m benchmarks.preparing PHOTO

Each video is 1,000 pixels square and pans over the photo. Its joints are a generated person's.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from hmr_jax.video import writing
from input_pipeline.photos import read_photo
from input_pipeline.videos import Frame
from tests import formats, staging

_FRAMES, _VIDEOS, _H36M_FRAMES = 1000, 8, 312_188


def main() -> None:
    """Print the rate, the size, and what they mean for the real training set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    photo = cv2.resize(read_photo(parser.parse_args().photo).rgb, (1100, 1000))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        studio = staging.Studio(staging.write_smpl(folder / "smpl"))
        shots = [studio.shot(frame / 20) for frame in range(100)] * (_FRAMES // 100)
        pans = (Frame(n, n / 50, photo[:, n // 10 :][:, :1000].copy()) for n in range(_FRAMES))
        writing.write(video := folder / "video.mp4", pans, 50)
        poses = {"D3_Positions_mono": [1000 * x.joints for x in shots]}
        poses["D2_Positions"] = [500 + 2.5 * (x.pixels - 128) for x in shots]
        for stem in (f"Walking {take}.54138969" for take in range(_VIDEOS)):
            formats.fresh(folder / f"S1/Videos/{stem}.mp4").symlink_to(video)
            for kind, values in poses.items():
                rows = np.array([staging.pick(x, staging.H36M_NODES).ravel() for x in values])
                formats.write_cdf(folder / f"S1/Poses_{kind}/{stem}.cdf", rows)

        start, words = time.perf_counter(), ["data", "prepare", "h36m", name, f"--out={name}/out"]
        subprocess.run([sys.executable, "-m", "hmr_jax", *words], check=True)
        rate = (count := _VIDEOS * _FRAMES // 5) / (time.perf_counter() - start)
        size = sum(path.stat().st_size for path in (folder / "out").iterdir()) / count
    print(f"{count} frames at {rate:.0f} a second and {size / 1e3:.0f} kB each")
    print(f"Human3.6M: {_H36M_FRAMES / rate / 3600:.1f} hours, {_H36M_FRAMES * size / 1e9:.0f} GB")


if __name__ == "__main__":
    main()
