"""`score`: scores another method's predictions, from a file, by one of our protocols."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hmr_core import crops
from hmr_core.example import Example
from hmr_jax import evaluation, reports
from hmr_jax.keypoint_files import KeypointFile
from hmr_jax.model import load_body, load_regressor
from hmr_jax.protocols import Points, Protocol
from input_pipeline import datasets, stream
from smpl_jax import InputError, joints

_BATCH = 64


def score(path: Path, folder: Path, wanted: str | None, body_file: str) -> dict[str, Any]:
    """The report. docs/evaluation.md describes the file."""
    dataset, body = datasets.Dataset(folder), load_body(body_file)
    name, protocol = reports.protocol_for(dataset, wanted)
    split, regressor = dataset.split(protocol.split, body), load_regressor(body_file, body)
    file, names = KeypointFile(path), datasets.names(split)
    rows = _rows(file, path, names)
    given = _points(file, path, protocol, len(body.template), regressor)
    if any(x is not None and len(x) != len(file.names("names", names)) for x in given):
        raise InputError(
            f"{path} needs one row for each name, or else for each of {len(names)} samples."
        )

    def pairs() -> Iterator[tuple[dict[str, Points], Points]]:
        for number, batch in enumerate(stream.evaluation_batches(split, _BATCH, (1, 1))):
            chosen = rows[number * _BATCH : (number + 1) * _BATCH]
            points = Points(*(None if x is None else x[chosen] for x in given))
            yield {"metrics": _in_crops(points, batch)}, evaluation.labelled_points(batch, body)

    result = evaluation.summarize(evaluation.per_sample(pairs(), protocol), protocol, names)
    if not result["metrics"]:
        raise InputError(f"{path} has no points that the {name} protocol scores.")
    facts = protocol.describe(regressor is not None)
    if "keypoints_3d" in file:
        facts["regressor"] = "the file's keypoints"
    return reports.announce({"protocol": name, **facts, **result}, protocol)


def _rows(file: KeypointFile, path: Path, names: list[str]) -> np.ndarray:
    places = {name: row for row, name in enumerate(file.names("names", names))}
    if missing := [name for name in names if name not in places]:
        raise InputError(f"{path} lacks {len(missing)} samples, such as {missing[0]}. Predict all.")
    return np.array([places[name] for name in names])


def _points(
    file: KeypointFile, path: Path, protocol: Protocol, vertices: int, regressor: np.ndarray | None
) -> Points:
    def keypoints(width: int, needed: tuple[str, ...]) -> np.ndarray | None:
        if (key := f"keypoints_{width}d") not in file:
            return None
        names = file.names("keypoint_names")
        if missing := [name for name in needed if name not in names]:
            raise InputError(f"{path}: keypoint_names lacks {', '.join(missing)}. Add them.")
        return joints.remap(file.points(key, len(names), (width,)), names, joints.KEYPOINTS)

    mesh = file.points("vertices", vertices, (3,)) if "vertices" in file else None
    in_space = keypoints(3, protocol.joints + protocol.root)
    if in_space is None and mesh is not None and protocol.regressed and regressor is not None:
        in_space = evaluation.regress(regressor, mesh)
    points = Points(keypoints(2, joints.LIMBS), in_space, mesh)
    if not all(np.isfinite(x).all() for x in points if x is not None):
        raise InputError(f"{path} has values that are not finite. Give a guess for every sample.")
    if in_space is not None and np.median(np.ptp(in_space, axis=1).max(axis=-1)) > 100:
        raise InputError(f"{path} seems to be in millimetres. Give metres.")
    return points


def _in_crops(points: Points, batch: Example) -> Points:
    if points.keypoints_2d is None:
        return points
    each = zip(np.asarray(batch.box), points.keypoints_2d, strict=True)
    return points._replace(
        keypoints_2d=np.stack([crops.transform(crops.pixels_to_crop(box), x) for box, x in each])
    )
