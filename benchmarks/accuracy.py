"""Scores a model, alone and refined, through the API that users call. See docs/model-card.md.

python -m benchmarks.accuracy [--model M] [--lsp DIR [--blazepose FILE]] [--coco JSON IMAGES]
    [--motion CLIP ... [--backgrounds DIR]]
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy.io

import hmr_jax
import smpl_jax
from hmr_core.example import stack
from hmr_jax import evaluation, metrics
from hmr_jax.people import KEYPOINT_NAMES, People
from hmr_jax.predictor import Predictor
from hmr_jax.protocols import PROTOCOLS
from hmr_jax.scenes import Scene
from input_pipeline.augmentation import CONTEXT, View, reframe
from input_pipeline.generated import backgrounds, people
from smpl_jax import joints, limits
from tools.fit_pose_prior import distinct_poses

Scores = Iterator[tuple[str, float]]

_LIMBS = joints.indices(joints.LIMBS, KEYPOINT_NAMES)
_MOTION_PEOPLE = 512


def main() -> None:
    """Print a table with a row for each score."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="danet")
    parser.add_argument("--lsp", type=Path, help="the download, with joints.mat and images/")
    parser.add_argument("--blazepose", type=Path, help="tools/blazepose.py's file, not --upright")
    parser.add_argument("--coco", type=Path, nargs=2, help="a keypoint file, and its photos")
    parser.add_argument("--motion", type=Path, nargs="+", help="BVH clips to pose people from")
    parser.add_argument("--backgrounds", default="", help="photos to set those people on")
    args = parser.parse_args()

    def scores(predictor: Predictor) -> Scores:
        if args.lsp:
            yield from lsp(predictor, args.lsp)
        if args.coco:
            yield from coco(predictor, *args.coco)
        if args.motion:
            yield from motion(predictor, args.motion, args.backgrounds)

    alone, refined = (dict(scores(hmr_jax.load(args.model, refine=r))) for r in (False, True))
    print("| Score | Network alone | Refined |\n|---|---|---|")
    for name in alone:
        print(f"| {name} | {alone[name]:.4g} | {refined[name]:.4g} |")
    for name, share in coco_detected(hmr_jax.load(args.model), *args.coco) if args.coco else ():
        print(f"{name}: {share:.4g}")
    if args.lsp and args.blazepose:
        print(f"BlazePose on LSP: PCK@0.2 {blazepose(args.lsp, args.blazepose):.4g}")


def lsp(predictor: Predictor, source: Path) -> Scores:
    """On the validation photos, each given whole."""
    names, labels = _lsp_validation(source)
    found = predictor.predict_scenes([Scene.of(source / "images" / name) for name in names])
    keypoints = np.concatenate([each.keypoints_2d for each in found])
    yield f"LSP, {len(names)} photos: PCK@0.2", metrics.pck_2d(keypoints[:, _LIMBS], labels).mean()
    yield "LSP: bent backwards", _bent_backwards(found, predictor.body)


def blazepose(source: Path, results: Path) -> float:
    """Its PCK on the same photos. A photo in which it found nobody counts as wrong."""
    (names, labels), file = _lsp_validation(source), np.load(results)
    limbs = file["keypoints_2d"][:, joints.indices(joints.LIMBS, list(file["keypoint_names"]))]
    found = dict(zip(file["names"], limbs, strict=True))
    keypoints = np.stack([found.get(name, np.full((12, 2), np.inf)) for name in names])
    return metrics.pck_2d(keypoints, labels).mean()


def coco(predictor: Predictor, file: Path, photos: Path) -> Scores:
    """On everyone who is 60 px across and has six limb joints labelled, given their box."""
    data, scenes, labels = json.loads(file.read_text()), [], []
    for image in data["images"]:
        boxes = []
        for person in (each for each in data["annotations"] if each["image_id"] == image["id"]):
            limbs = joints.remap(
                np.reshape(person["keypoints"], (17, 3)), joints.COCO, joints.LIMBS
            )
            if max(person["bbox"][2:]) >= 60 and np.count_nonzero(limbs[:, 2]) >= 6:
                boxes.append(person["bbox"])
                labels.append(np.where(limbs[:, 2:] > 0, limbs[:, :2], np.nan))
        scenes.append(Scene.of(photos / image["file_name"], boxes))
    found, truth = predictor.predict_scenes(scenes), np.array(labels)
    distances = metrics.distances(np.concatenate([x.keypoints_2d for x in found])[:, _LIMBS], truth)
    sides = np.concatenate([each.box[:, 2:].max(axis=-1) for each in found])
    for name, reach in (("PCK@0.2", 0.2 * metrics.torso(truth)), ("within 0.1 box", 0.1 * sides)):
        shares = distances / reach[:, None]
        known = np.isfinite(shares)
        yield f"COCO, {known.any(axis=-1).sum()} people: {name}", np.mean(shares[known] <= 1)
    yield "COCO: bent backwards", _bent_backwards(found, predictor.body)


def coco_detected(predictor: Predictor, file: Path, photos: Path) -> Scores:
    """Among those who are 120 px across and have ten keypoints, with no box given.

    Someone is recovered if a mesh's median keypoint error is under a tenth of their box.
    """
    data, recovered = json.loads(file.read_text()), []
    for image in data["images"]:
        found = predictor.predict(photos / image["file_name"]).keypoints_2d[:, :17]
        for person in (each for each in data["annotations"] if each["image_id"] == image["id"]):
            labels, side = np.reshape(person["keypoints"], (17, 3)), max(person["bbox"][2:])
            if side >= 120 and (known := labels[:, 2] > 0).sum() >= 10:
                errors = np.median(metrics.distances(found[:, known], labels[known, :2]), axis=-1)
                recovered.append((errors < side / 10).any())
    yield f"COCO, {len(recovered)} people: detected and recovered", float(np.mean(recovered))


def motion(predictor: Predictor, clips: Sequence[Path], photos: str) -> Scores:
    """On generated people in the clips' poses, in tight crops."""
    poses = np.random.default_rng(0).permutation(distinct_poses(clips))[:_MOTION_PEOPLE]
    size, body = predictor.recovery.model.sizes[0], predictor.body
    drawn = people.generate(
        body,
        poses.reshape(-1, 24, 3),
        count=len(poses),
        size=round(CONTEXT * size),
        seed=1000,
        backgrounds=backgrounds.find(photos),
    )
    crops = [reframe(person, View(zoom=CONTEXT), size, 1) for person in drawn]
    batches = [stack(crops[start : start + 4]) for start in range(0, len(crops), 4)]
    mean, protocol = evaluation.mean_labels(batches), PROTOCOLS["generated"]
    report = evaluation.evaluate(predictor.recovery.predict_crops, batches, protocol, mean, body)
    for name in ("pa_mpjpe", "mpjpe", "pve"):
        yield f"Motion capture, {len(crops)} people: {name}", report["metrics"][name].mean()


def _lsp_validation(source: Path) -> tuple[list[str], np.ndarray]:
    rows = range(0, 1000, 5)
    labels = scipy.io.loadmat(source / "joints.mat")["joints"].T
    return [f"im{row + 1:04}.jpg" for row in rows], labels[rows, :12, :2]


def _bent_backwards(found: Sequence[People], body: smpl_jax.Body) -> float:
    """The share of meshes with a knee or elbow over 15 degrees past straight."""
    flexion = limits.flexion(body, np.concatenate([each.pose for each in found]))
    return float(np.mean(flexion.min(axis=-1) < np.radians(-15)))


if __name__ == "__main__":
    main()
