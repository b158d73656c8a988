"""Packs a dataset's training split into one .npz file, for `tools/train_in_memory.py`.

python -m tools.pack_dataset DATASET FILE.npz
"""

import argparse
from pathlib import Path

import numpy as np

from hmr_core.example import Example
from hmr_jax import files
from hmr_jax.model import load_body
from input_pipeline.encoding import ENCODINGS


def main() -> None:
    """Write the pack."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--body", default="", help="the SMPL file that it is labelled for")
    args = parser.parse_args()

    from input_pipeline import datasets, stream  # `unpack` must work without TensorFlow.

    split = datasets.Dataset(args.dataset).split("train", load_body(args.body))
    ((_, batch),) = stream.stored_batches(split, len(split))
    arrays = batch._asdict()
    for field in ENCODINGS:
        arrays[f"{field}_ends"] = np.cumsum([len(content) for content in arrays[field]])
        arrays[field] = np.frombuffer(b"".join(arrays[field]), np.uint8)
    files.write_arrays(args.out, arrays)


def unpack(path: Path) -> list[Example]:
    """The stored examples of a pack, with their pictures still encoded."""
    arrays = dict(np.load(path))
    for field in ENCODINGS:
        arrays[field] = np.split(arrays[field], arrays.pop(f"{field}_ends")[:-1])
    return [Example(*row) for row in zip(*Example(**arrays), strict=True)]


if __name__ == "__main__":
    main()
