"""The paper's augmentation of 320 px JPEG crops and their labels, in batches of 16 at 224 px."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

import smpl_jax
from benchmarks.racing import Race
from hmr_core.example import Example
from hmr_jax import runtime
from input_pipeline import datasets, stream
from input_pipeline.augmentation import CONTEXT, Augmentation
from input_pipeline.generated import builder
from input_pipeline.generated.options import Options
from input_pipeline.sampling import Sampler
from smpl_jax import joints, parts

_BATCH, _SIZES, _STEPS = 16, (224, 56), range(100_000)
_AMOUNTS = Augmentation(rotation=30, color=0.3, flip=0.5)
_COMPARED = ("image", "uvi", "keypoints_2d", "keypoints_3d", "pose")
_MIRRORED = joints.mirror_indices(joints.KEYPOINTS)


def races(body_file: Path) -> Iterator[Race]:
    """The DataLoader has a worker on each core, and its files in memory."""
    body, options = smpl_jax.load(), Options(count=512, held_out=16, size=320, backgrounds="")
    folder = builder.cached(body, options, runtime.cache_folder() / "generated")
    split = datasets.Dataset(folder).split("train", body)
    stored = [
        Example(*row)
        for _, batch in stream.stored_batches(split, 64)
        for row in zip(*batch, strict=True)
    ]
    sampler = Sampler([len(split)], [1], _BATCH, seed=0)
    draws = (list(zip(sampler.batch(n), sampler.seeds(n), strict=True)) for n in _STEPS)
    workers = min(os.cpu_count() or 1, 8)
    cv2.setNumThreads(1)
    theirs = iter(
        torch.utils.data.DataLoader(_Crops(stored), batch_sampler=draws, num_workers=workers)
    )
    settings = {"batch_size": _BATCH, "sizes": _SIZES, "augmentation": _AMOUNTS, "seed": 0}
    batches = stream.training_batches([(split, 1)], _STEPS, **settings)
    ours = ([getattr(batch, name) for name in _COMPARED] for batch in batches)

    def last_of_many(batches: Iterator[Any]) -> Any:
        """Enough that those made while the other side was timed hardly count."""
        return next(itertools.islice(batches, 63, None))

    calls = (lambda x=x: last_of_many(x) for x in (theirs, ours))
    yield Race("Input stream, 1,024 crops", "DataLoader, OpenCV", *calls, 0.01, 0.002)


class _Crops(torch.utils.data.Dataset):
    def __init__(self, stored: Sequence[Example]) -> None:
        self._stored = stored

    def __getitem__(self, draw: Any) -> list[np.ndarray]:
        (_, row), seed = draw
        example, rng = self._stored[row], np.random.default_rng(seed)
        angle, _, _, _, *gains = rng.uniform(-1, 1, 7)
        image, uvi = (
            cv2.imdecode(np.frombuffer(x, np.uint8), cv2.IMREAD_COLOR_RGB)
            for x in (example.image, example.uvi)
        )
        flat, solid, pose = example.keypoints_2d, example.keypoints_3d, np.array(example.pose)
        if rng.random() < _AMOUNTS.flip:
            image, (u, v, part) = cv2.flip(image, 1), cv2.split(cv2.flip(uvi, 1))
            uvi = cv2.merge([(255 - u) * (part > 0), v, parts.MIRROR.astype(np.uint8)[part]])
            flat, solid = flat[_MIRRORED] * [-1, 1], solid[_MIRRORED] * [-1, 1, 1]
            pose = joints.mirror_pose(pose)
        degrees = _AMOUNTS.rotation * angle
        turn = cv2.Rodrigues(np.radians([0, 0, degrees]))[0]
        pose[0] = cv2.Rodrigues(turn @ cv2.Rodrigues(pose[0])[0])[0][:, 0]

        def warp(picture: np.ndarray, size: int, method: int) -> np.ndarray:
            centre = (len(picture) - 1) / 2
            matrix = cv2.getRotationMatrix2D(
                (centre, centre), -degrees, CONTEXT * size / len(picture)
            )
            matrix[:, 2] += (size - 1) / 2 - centre
            return cv2.warpAffine(picture, matrix, (size, size), flags=method)

        image = warp(image, _SIZES[0], cv2.INTER_LINEAR)
        image = cv2.transform(image, np.diag(1 + _AMOUNTS.color * np.array(gains)))
        uvi = warp(uvi, _SIZES[1], cv2.INTER_NEAREST)
        return [image, uvi, CONTEXT * flat @ turn[:2, :2].T, solid @ turn.T, pose]
