"""Reads where people are from JSON: plain boxes, OpenPose's output or COCO's annotations."""

import collections
import json
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from smpl_jax import InputError

_LARGEST = 1 << 30
_SEEN = 0.2  # OpenPose's confidence.
_PAST_THE_JOINTS = 0.08  # How far a body reaches beyond its keypoints, as a share of its size.
_FORMS = 'Give [[x, y, width, height], ...], {"a.jpg": those boxes}, or OpenPose or COCO JSON.'


class BoxFile:
    """A JSON file, or a folder of OpenPose's files. docs/predicting.md gives the forms."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._boxes = {} if self._path.is_dir() else _read(self._path)

    def in_photo(self, photo: Path) -> np.ndarray:
        """The x, y, width and height of each person."""
        if self._path.is_dir():
            return self._from_openpose(photo.stem)
        parts = photo.absolute().parts
        for start in range(len(parts) + 1):  # The longest name that ends the photo's path.
            if parts[start:] in self._boxes:
                return self._boxes[parts[start:]]
        raise InputError(f"{self._path} does not list {photo}. Add it, with [] for nobody.")

    def in_frame(self, video: Path, frame: int) -> np.ndarray:
        """The same for a video's frame."""
        if self._path.is_dir():
            return self._from_openpose(f"{video.stem}_{frame:012}")
        return self.in_photo(video)

    def _from_openpose(self, stem: str) -> np.ndarray:
        return BoxFile(self._path / f"{stem}_keypoints.json").in_photo(Path(stem))


def _read(path: Path) -> dict[tuple[str, ...], np.ndarray]:
    """Boxes by the last parts of a picture's path. Those under no name are for any picture."""
    if not path.is_file() or path.stat().st_size > _LARGEST:
        raise InputError(f"{path} is missing, or is over 1 GB. {_FORMS}")
    try:
        named = _by_name(json.loads(path.read_bytes()))
        # Windows's paths take both kinds of slash.
        return {PureWindowsPath(name).parts: _boxes(each) for name, each in named.items()}
    except Exception as error:  # JSON can put anything anywhere.
        raise InputError(f"{path} holds no boxes that can be read ({error}). {_FORMS}") from error


def _by_name(content: Any) -> dict[str, Any]:
    if isinstance(content, list):
        return {"": content}
    if "annotations" in content:
        kinds = content.get("categories", [{"id": 1, "name": "person"}])
        people = {kind["id"] for kind in kinds if kind["name"].lower() == "person"}
        if not people:
            raise ValueError("no category is called person")
        boxes = collections.defaultdict(list)
        for each in content["annotations"]:
            if each["category_id"] in people and not each.get("iscrowd"):
                boxes[each["image_id"]].append(each["bbox"])
        return {image["file_name"]: boxes[image["id"]] for image in content["images"]}
    if "people" in content:
        found = (np.reshape(each["pose_keypoints_2d"], (-1, 3)) for each in content["people"])
        seen = (points[points[:, 2] > _SEEN, :2] for points in found)
        return {"": [_around(points) for points in seen if len(points) >= 3]}
    return {"": content["bbox"]} if "bbox" in content else dict(content)


def _around(points: np.ndarray) -> list[float]:
    extent = np.ptp(points, axis=0)
    reach = _PAST_THE_JOINTS * extent.max()
    return [*(points.min(axis=0) - reach), *(extent + 2 * reach)]


def _boxes(values: Any) -> np.ndarray:
    boxes = np.array(values, float)
    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (4,)):
        raise ValueError("a box is not four numbers")
    return boxes.reshape(-1, 4)
