"""`fit`: finds the body parameters that explain a file of keypoints, joints or vertices."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

import smpl_jax
from hmr_jax import files
from hmr_jax.keypoint_files import KeypointFile
from smpl_jax import Body, InputError, cameras, fitting, joints, prior

_LOG = logging.getLogger(__name__)

FORMAT_VERSION = 1

_PIXEL_ERROR, _METRE_ERROR = 0.015, 0.005  # The first is a share of the person's size.
_MOST_VERTICES, _FEWEST_POINTS = 600, 4
_SIZES = (0.2, 4.0)  # Of a person in metres, with room for children and for a few joints only.


def run(source: Path, out: Path, body: Body) -> None:
    """Fit everyone in `source`, and write their parameters."""
    if out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"--out would overwrite {source}. Choose another name.")
    targets = _read_targets(source, body)
    flat = targets.get("keypoints_2d")
    if flat:  # The fitter's steps suit coordinates near 1.
        centre, size = _extent(flat)
        targets["keypoints_2d"] = dataclasses.replace(
            flat, positions=(flat.positions - centre) / size
        )
    fit = fitting.fit(body, prior.load(), list(targets.values()))

    posed = smpl_jax.forward_joints(body, fit.pose, fit.betas)
    result: dict[str, Any] = {"pose": fit.pose, "betas": fit.betas, "translation": fit.translation}
    result["joints"] = posed.joints + fit.translation[:, None]
    if flat:
        scale = fit.camera[:, :1] * size[:, 0]
        result["camera"] = np.hstack([scale, fit.camera[:, 1:] + centre[:, 0] / scale])
        rooted = posed.keypoints - posed.joints[:, :1]
        result["keypoints_2d"] = cameras.weak_perspective(rooted, result["camera"])
        result["keypoint_names"] = body.keypoint_names
    for key, target in targets.items():
        error = np.asarray(fitting.distances(body, fit, target))
        error = error * size[:, 0] if target.is_flat else error
        result[f"{key}_error"] = mean = np.nanmean(error, axis=-1)
        unit = f"{mean.mean():.1f} px" if target.is_flat else f"{1000 * mean.mean():.1f} mm"
        _LOG.info("Mean distance from the %s: %s", key, unit)
    stamps = {"format_version": FORMAT_VERSION, "body_fingerprint": body.fingerprint}
    files.write_arrays(out, result | stamps | {"joint_names": joints.SKELETON})
    _LOG.info("Wrote %s: %d fitted", out, len(fit.pose))


def _read_targets(source: Path, body: Body) -> dict[str, fitting.Target]:
    file, targets = KeypointFile(source), {}
    if "keypoints_2d" in file:
        names = file.names("keypoint_names")
        points = file.points("keypoints_2d", len(names), (2, 3))
        found = np.where(points[..., 2:] > 0, points, np.nan) if points.shape[-1] == 3 else points
        targets["keypoints_2d"] = fitting.on_named(body, names, found[..., :2], _PIXEL_ERROR)
    if "joints" in file:
        names = file.names("joint_names", joints.SKELETON)
        points = file.points("joints", len(names), (3,))
        pivots = names if set(names) == set(joints.SKELETON) else ()
        targets["joints"] = fitting.on_named(body, names, points, _METRE_ERROR, pivots)
    if "vertices" in file:
        count = body.skin.weights.shape[1]
        some = np.random.default_rng(0).permutation(count)[:_MOST_VERTICES]
        points = file.points("vertices", count, (3,))[:, some]
        targets["vertices"] = fitting.on_vertices(some, points, _METRE_ERROR)

    counts = {len(target.rows) for target in targets.values()}
    if len(counts) != 1 or not all(counts):
        raise InputError(
            f"{source} needs keypoints_2d, joints or vertices, each with a row for every person."
        )
    for key, target in targets.items():
        _check(target, f"{source}: {key}")
    return targets


def _check(target: fitting.Target, subject: str) -> None:
    known = np.asarray(target.precision[..., 0] > 0).sum(axis=-1)
    if known.min() < _FEWEST_POINTS:
        raise InputError(
            f"{subject} has {known.min()} points in row {known.argmin()}, and a fit needs "
            f"{_FEWEST_POINTS}. Leave that row out."
        )
    sizes = _extent(target)[1].ravel()
    low, high = (1e-6, np.inf) if target.is_flat else _SIZES
    if (odd := np.flatnonzero((sizes < low) | (sizes > high))).size:
        unit = "pixels" if target.is_flat else "metres"
        raise InputError(f"{subject} spans {sizes[odd[0]]:g} in row {odd[0]}. Give it in {unit}.")


def _extent(target: fitting.Target) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the longest side of the box round each person's points."""
    points = np.where(target.precision > 0, target.positions, np.nan)
    low, high = np.nanmin(points, axis=1, keepdims=True), np.nanmax(points, axis=1, keepdims=True)
    return (low + high) / 2, (high - low).max(axis=-1, keepdims=True)
