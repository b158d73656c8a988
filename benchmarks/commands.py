"""Times each command and the Python API in new processes, on an input and on ten times as much.

python -m benchmarks.commands VIDEO FIRST LAST LSP [--only TEXT...]

FIRST to LAST are frames of the video that show one person, and LSP is that dataset's download.
The cache starts empty, but the models must have been downloaded.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.io
import torch

from hmr_jax import files
from hmr_jax.video import writing
from input_pipeline.videos import Frame, Video
from smpl_jax import joints
from tests import peers

_API = """
import sys, pathlib, hmr_jax
danet = hmr_jax.load()
for photo in pathlib.Path(sys.argv[1]).iterdir():
    danet.predict(photo).vertices
"""
# In a small process of its own, since a child's peak memory starts at its parent's.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
print(f"{time.perf_counter() - start:.1f} s, {peak:.2f} GB")
"""
_STARTER = (
    f"--config={shlex.quote(str(Path(__file__).parent.parent / 'configs/danet.py'))} "
    "--config.data.generated.count=512 --config.data.generated.held_out=16"
)

# In a command, {n} is 1 or 10. `new` is deleted before each. Later ones use what earlier ones made.
_COMMANDS = {
    "`--help`": "--help",
    "`doctor`": "doctor",
    "`predict`, a photo with a box": "predict photos1/0.jpg --box 380,10,150,400 --out new",
    "`predict`, a photo": "predict photos1/0.jpg --out new",
    "`predict`, 4 photos": "predict photos{n} --out new",
    "`predict`, video": "predict video{n}.mp4 --out new",
    "`predict`, video from a moving camera": "predict panned{n}.mp4 --out new",
    "Python API, 4 photos": f"-c {shlex.quote(_API)} photos{{n}}",
    "`fit`, 20 people": "fit points{n}.npz --out new/fit.npz",
    "`data prepare`, 20 photos": "data prepare lsp lsp{n} --out new",
    "`data check`": "data check data{n} --out new",
    "`data fit`": "data fit data{n} --out new",
    "`train`, 10 steps of the starter": f"train {_STARTER} --config.max_steps={{n}}0 --workdir new",
    "`eval`": "eval --workdir run --data data{n}",
    "`score`": "score scores{n}.npz --data data{n}",
    "`export`": "export --workdir run --out new/model.safetensors",
    "`convert`, HRNet-W48": "convert hrnet hrnet.pth --out new/hrnet.safetensors",
    "`compare`": "compare run",
    "`adjacency`": "adjacency dcgnet --out new/adjacency.png",
}
_KEPT = {"data prepare": "data{n}", "train": "run"}


def main() -> None:
    """Print a row for each command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("span", type=int, nargs=2)
    parser.add_argument("lsp", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose names hold these")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_footage(folder, Video(args.video), *args.span)
        _write_labels(folder, args.lsp.resolve())
        torch.save(peers.random_trunk("hrnet_w48").state_dict(), folder / "hrnet.pth")
        print(f"| Command | First time | Again | Ten times the input |\n{'|---' * 4}|")
        for label, command in _COMMANDS.items():
            if any(text in label for text in args.only):
                cells = [_run(folder, command, n) for n in (1, 1, 10) if n == 1 or "{n}" in command]
                print(f"| {' | '.join([label, *cells, ''][:4])} |", flush=True)


def _write_footage(folder: Path, video: Video, first: int, last: int) -> None:
    pictures = [frame.rgb for frame in video.frames(range(first, last + 1).__contains__)]
    there_and_back = (pictures + pictures[::-1]) * 5
    for n in (1, 10):
        for number in range(4 * n):
            files.write_picture(folder / f"photos{n}/{number}.jpg", there_and_back[number])
        for name, sway in (("video", 0), ("panned", 40)):
            frames = (
                Frame(k, k / video.rate, np.roll(rgb, round(sway * np.sin(k / 15)), axis=1))
                for k, rgb in enumerate(there_and_back[: n * len(pictures)])
            )
            writing.write(folder / f"{name}{n}.mp4", frames, video.rate)


def _write_labels(folder: Path, lsp: Path) -> None:
    for n in (1, 10):
        labels = scipy.io.loadmat(lsp / "joints.mat")["joints"][..., : 20 * n]
        (folder / f"lsp{n}").mkdir()
        (folder / f"lsp{n}/images").symlink_to(lsp / "images")
        scipy.io.savemat(folder / f"lsp{n}/joints.mat", {"joints": labels})
        points = {"keypoints_2d": labels.T[..., :2], "keypoint_names": joints.LSP}
        files.write_arrays(folder / f"points{n}.npz", points)
        points["keypoints_2d"] = labels.T[::5, :, :2]
        files.write_arrays(folder / f"scores{n}.npz", points)


def _run(folder: Path, command: str, n: int) -> str:
    words = shlex.split(command.format(n=n))
    words = [sys.executable, *([] if words[0] == "-c" else ["-m", "hmr_jax"]), *words]
    # Nothing that this process has set, so that each starts as it would from a user's shell.
    ours = ("XLA_FLAGS", "JAX_COMPILATION", "JAX_PERSISTENT")
    environment = {name: x for name, x in os.environ.items() if not name.startswith(ours)}
    environment["HMR_JAX_CACHE"] = str(folder / "cache")
    shutil.rmtree(folder / "new", ignore_errors=True)
    words = [sys.executable, "-c", _STOPWATCH, *words]
    done = subprocess.run(words, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    for beginning, name in _KEPT.items():
        if command.startswith(beginning) and not done.returncode:
            shutil.rmtree(kept := folder / name.format(n=n), ignore_errors=True)
            (folder / "new").rename(kept)
    return "failed" if done.returncode else done.stdout.strip()


if __name__ == "__main__":
    main()
