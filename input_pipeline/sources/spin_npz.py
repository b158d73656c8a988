"""The .npz files of SPIN, GraphCMR and DaNet's authors."""

import re
from collections.abc import Iterator

import numpy as np

from input_pipeline.sources import samples
from input_pipeline.sources.gendered import Gendered
from input_pipeline.sources.samples import Download, Group, Sample
from smpl_jax import joints, safe_arrays

_SHAPES = {
    "imgname": (),
    "center": (2,),
    "scale": (),
    "part": (24, 3),
    "S": (24, 4),
    "pose": (72,),
    "shape": (10,),
    "has_smpl": (),
    "gender": (),
}


def groups(download: Download) -> Iterator[Group]:
    """A file whose name has the word `test` or `valid` is for testing, and any other trains."""
    path = download.path
    with samples.reading(path, "an .npz file with imgname, center and scale"):
        file = safe_arrays.read(path, only=_SHAPES)
        count = len(file["imgname"])
        columns = {key: safe_arrays.to_array(value) for key, value in file.items()}
        columns = {key: x.reshape(count, *_SHAPES[key]) for key, x in columns.items()}
        if missing := {"center", "scale", *(["shape"] * ("pose" in columns))} - set(columns):
            raise KeyError(min(missing))
    if "pose" in columns and not download.smpl:
        download.notes.add("Did not use pose and shape: they need SMPL's file as --body.")
        del columns["pose"]
    split = "test" if re.search(r"(?<![a-z])(test|valid)", path.stem.lower()) else "train"
    bodies = Gendered(download.smpl or path)
    rows = ({key: values[row] for key, values in columns.items()} for row in range(count))
    yield from samples.in_groups(split, (_sample(download, bodies, *x) for x in enumerate(rows)))


def _sample(
    download: Download, bodies: Gendered, number: int, row: dict[str, np.ndarray]
) -> Sample:
    name, gender = (_text(row.get(key, "")) for key in ("imgname", "gender"))
    flat, points = (
        samples.keypoints(row[key][:, :-1], joints.KEYPOINTS, row[key][:, -1])
        if key in row
        else None
        for key in ("part", "S")
    )
    crop = samples.centred(row["center"], float(row["scale"]))
    picture = (download.images or download.path.parent) / name
    sample = Sample(f"{name}/{number}", picture, crop, flat, points)
    if "pose" not in row or not row.get("has_smpl", True):
        return sample
    if gender in ("m", "f"):  # These parameters mean nothing to the neutral model.
        regressed = next(bodies.keypoints(gender, row["pose"][None], row["shape"]))
        return sample._replace(keypoints_3d=regressed if points is None else points)
    return sample._replace(pose=row["pose"].reshape(24, 3), betas=row["shape"])


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
