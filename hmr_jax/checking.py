"""`data check`: compares a dataset's labels with each other and with what a model sees."""

import logging
from collections.abc import Iterator
from pathlib import Path

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hmr_core.example import Example, unpack_uvi
from hmr_core.losses import true_mesh
from hmr_jax import files, pictures
from hmr_jax.recovery import Recovery
from input_pipeline import datasets, stream
from smpl_jax import Body, InputError, cameras, joints

_LOG = logging.getLogger(__name__)

_SAMPLES, _BATCH, _SHOWN, _TILE = 64, 4, 32, 224
_LIMBS = joints.indices(joints.LIMBS, joints.KEYPOINTS)
_MIRROR = joints.mirror_indices(joints.LIMBS)
_STEPS = (-2, -1, 1, 2)
# Errors are shares of the person's size.
_CLEARLY_BETTER, _NOTICEABLE, _UNRELATED = 0.75, 0.02, 0.17
_LEFT, _RIGHT = (40, 120, 255), (255, 90, 40)

Limbs = Float[np.ndarray, "n 12 2"]


def check(folder: Path, body: Body, recovery: Recovery, sheets: Path) -> None:
    """Draw a sheet for each split, and raise if any has a fault."""
    dataset, faults = datasets.Dataset(folder), []
    for name in dataset.sizes:
        split = dataset.split(name, body)
        rows = np.unique(np.linspace(0, len(split) - 1, _SAMPLES).astype(int))
        batch, *neighbours = (
            _read(split, np.clip(rows + step, 0, len(split) - 1), 1 if step else _TILE)
            for step in (0, *_STEPS)
        )
        files.write_picture(path := sheets / f"check_{name}.jpg", _sheet(batch))
        found = list(find_faults(batch, neighbours, _seen(batch, recovery), body))
        faults += [f"{name}: {fault}" for fault in found]
        state = "faulty" if found else "clean"
        bodies = f"{batch.has_body.mean():.0%} with a body"
        _LOG.info(
            "%s: %d of %d samples look %s, %s. See %s",
            name,
            len(rows),
            len(split),
            state,
            bodies,
            path,
        )
    if faults:
        raise InputError(
            "\n".join([f"{folder} has faults. Mend its source, and prepare it again.", *faults])
        )


def find_faults(
    batch: Example, neighbours: list[Example], seen: Limbs, body: Body
) -> Iterator[str]:
    """`seen` is where a model finds the limbs in the crops, and `neighbours` are at `_STEPS`."""
    in_space = np.where(batch.has_keypoints_3d[..., None], batch.keypoints_3d, np.nan)[:, _LIMBS]
    if (size := _median(_sizes(in_space))) > 10:
        yield f"millimetres for metres: people are {size:.0f} across in the 3D keypoints."

    labels = _in_pixels(batch)
    others = [_in_pixels(each) for each in neighbours]
    seen = _to_pixels(batch, seen)
    if np.isfinite(labels).any():
        if fault := _explain(seen, labels, others, "the box is off the person"):
            yield f"{fault}, between the pictures and the 2D keypoints."
    else:
        labels, others = seen, []
    meshes = np.where(batch.has_body[:, None, None], true_mesh(batch, body).keypoints, np.nan)
    for what, points in (("3D keypoints", in_space), ("bodies", meshes[:, _LIMBS])):
        if fault := _explain(points[..., :2], labels, others, "nothing agrees", align=True):
            yield f"{fault}, between the {what} and the {'2D keypoints' if others else 'pictures'}."


def _explain(
    points: Limbs, labels: Limbs, neighbours: list[Limbs], otherwise: str, align: bool = False
) -> str | None:
    """The fault whose undoing brings the labels clearly nearer the points."""

    def error(target: Limbs, moved: bool = align) -> float:
        ours = _aligned(points, target) if moved else points
        distances = np.ma.masked_invalid(np.linalg.norm(ours - target, axis=-1)).mean(axis=-1)
        return _median(distances.filled(np.nan) / _sizes(target))

    if not (given := error(labels)) > _NOTICEABLE:
        return None
    mended = [
        (error(labels[:, _MIRROR]), "left and right are swapped"),
        # Labels can be turned over in the picture's plane, or about the horizontal.
        *((error(labels * turn, moved=True), "upside down") for turn in ([1, -1], [-1, -1])),
        *((error(other), "frames are out of step") for other in neighbours),
    ]
    least, fault = min(mended, key=lambda item: np.nan_to_num(item[0], nan=np.inf))
    if least < min(_CLEARLY_BETTER * given, _UNRELATED):
        return fault
    return otherwise if given > _UNRELATED else None


def _aligned(points: Limbs, target: Limbs) -> Limbs:
    """Scaled and moved, but not turned."""
    known = np.isfinite(points + target).all(axis=-1)
    flat, aim = np.nan_to_num(points), np.nan_to_num(target)
    camera = cameras.align_weak_perspective(flat, aim, known + 1e-9)
    return np.asarray(cameras.weak_perspective(jnp.asarray(points), camera))


def _sizes(points: np.ndarray) -> np.ndarray:
    extents = (np.fmax.reduce(points, axis=1) - np.fmin.reduce(points, axis=1)).max(axis=-1)
    return np.where(extents > 0, extents, np.nan)


def _median(values: np.ndarray) -> float:
    """NaN if none is known."""
    return float(np.median(known)) if len(known := values[np.isfinite(values)]) else np.nan


def _in_pixels(batch: Example) -> Limbs:
    labels = np.where(batch.has_keypoints_2d[..., None], batch.keypoints_2d, np.nan)
    return _to_pixels(batch, labels[:, _LIMBS])


def _to_pixels(batch: Example, points: Limbs) -> Limbs:
    return np.asarray(batch.box[:, None, :2] + (points + 1) / 2 * batch.box[:, None, 2:])


def _read(split: datasets.Split, rows: np.ndarray, size: int) -> Example:
    (batch,) = stream.evaluation_batches(split, len(rows), (size, size), rows.tolist())
    return batch


def _seen(batch: Example, recovery: Recovery) -> Limbs:
    size, count = recovery.model.sizes[0], len(batch.image)
    images = np.stack(
        [cv2.resize(x, (size, size), interpolation=cv2.INTER_AREA) for x in batch.image]
    )
    found = []
    for start in range(0, count, _BATCH):
        prediction = recovery.predict_crops(
            images[np.arange(start, start + _BATCH) % count], mirror=False
        )
        found.append(cameras.weak_perspective(prediction.keypoints, prediction.camera))
    return np.concatenate(found)[:count, _LIMBS]


def _sheet(batch: Example) -> np.ndarray:
    """Crops under their UVI maps, with the left limbs in blue and the right ones in orange."""
    tiles = []
    for row in np.unique(np.linspace(0, len(batch.image) - 1, _SHOWN).astype(int)):
        colors, shown = (
            255 * pictures.uvi_colors(unpack_uvi(batch.uvi[row])),
            batch.uvi[row, ..., 2:] > 0,
        )
        tile = np.where(shown, (colors + batch.image[row]) / 2, batch.image[row]).astype(np.uint8)
        pixels = (
            np.round((batch.keypoints_2d[row] + 1) / 2 * _TILE).clip(-9999, 9999).astype(np.int32)
        )
        for limb in _LIMBS.reshape(4, 3):
            color = _LEFT if joints.KEYPOINTS[limb[0]].startswith("left") else _RIGHT
            cv2.polylines(tile, [pixels[limb[batch.has_keypoints_2d[row, limb]]]], False, color, 2)
        tiles.append(tile)
    return pictures.grid(np.stack(tiles))
