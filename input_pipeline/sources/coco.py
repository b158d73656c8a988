"""COCO's keypoints (Lin et al., 2014), and anyone's own photos that are labelled in its format."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np

from hmr_core import crops
from input_pipeline.sources import samples
from input_pipeline.sources.samples import Download, Group, Sample
from smpl_jax import InputError, joints

_EXPECTED = "JSON with images, annotations, and a category that names its keypoints"


def groups(download: Download) -> Iterator[Group]:
    """A file whose name has the word `val` or `valid` is for validation, and the rest train."""
    root = download.path
    files = [root] if root.is_file() else sorted(root.glob("annotations/person_keypoints*.json"))
    if not (files := files or sorted(root.glob("[!.]*.json"))):
        raise InputError(f"{root} has no .json file. Give COCO's folder, or one keypoint file.")
    for path in files:
        with samples.reading(path, _EXPECTED):
            found = _samples(download, path)
        held_out = re.search(r"(?<![a-z])val(id|idation)?(?![a-z])", path.stem.lower())
        yield from samples.in_groups("validation" if held_out else "train", found)


def _samples(download: Download, path: Path) -> list[Sample]:
    data, folder = json.loads(path.read_bytes()), download.images or _photos(path)
    images = {image["id"]: image for image in data["images"]}
    names = {
        kind["id"]: [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in kind["keypoints"]]
        for kind in data["categories"]
        if kind.get("keypoints")
    }
    if not any(
        len(set(each) & set(joints.KEYPOINTS)) >= samples.FEWEST_LABELS for each in names.values()
    ):
        raise ValueError(f"it needs keypoints with names like {', '.join(joints.COCO[5:8])}")
    if unknown := sorted(
        {name for each in names.values() for name in each} - set(joints.KEYPOINTS)
    ):
        download.notes.add(f"Did not use the keypoints {', '.join(unknown)}.")

    people = [x for x in data["annotations"] if x["category_id"] in names and not x.get("iscrowd")]
    found = []
    for number, person in enumerate(people):
        own, image = names[person["category_id"]], images[person["image_id"]]
        labels = np.array(person["keypoints"], float).reshape(len(own), 3)
        points = samples.keypoints(labels[:, :2], own, labels[:, 2])
        if samples.has_enough(points):
            name = PureWindowsPath(image["file_name"]).as_posix()
            crop = (
                crops.around_box(person["bbox"]) if person.get("bbox") else samples.around(points)
            )
            size = (int(image["width"]), int(image["height"])) if image.get("width") else None
            found.append(Sample(f"{name}/{number}", folder / name, crop, points, size=size))
    if dropped := len(people) - len(found):
        few = samples.FEWEST_LABELS
        download.notes.add(f"Left out {dropped} people of {path.name} with under {few} labels.")
    return found


def _photos(file: Path) -> Path:
    """COCO's own folder for the file, or images/, or else the file's folder."""
    own, root = file.stem.rpartition("_")[2], file.parent
    root = root.parent if root.name == "annotations" else root
    return next(x for x in (root / own, root / "images" / own, root / "images", root) if x.is_dir())
