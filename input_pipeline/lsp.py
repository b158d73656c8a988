"""Leeds Sports Pose and LSP Extended (Johnson and Everingham, 2010 and 2011)."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.io

from hmr_core import crops
from input_pipeline.datasets import ExampleBuilder, Named
from input_pipeline.photos import keypoint_example, read_photo
from smpl_jax import InputError, joints

_LOG = logging.getLogger(__name__)

_TRAINING_HALF = 1000
_FEWEST_LABELS = 6  # Fewer do not say where the person is.


class Lsp(ExampleBuilder):
    """Leeds Sports Pose. The crop is the whole photo, so that it gives away no label."""

    def __init__(self, source: Path) -> None:
        super().__init__()
        self._source = source
        self._keypoints = _read_labels(source, "LSP", (3, 14)).transpose(2, 1, 0)
        # The third value marks hidden joints, whose positions are labelled all the same.
        self._keypoints[..., 2] = 1

    def splits(self) -> dict[str, tuple[int, Iterable[Named]]]:
        first, test = np.split(np.arange(len(self._keypoints)), [_TRAINING_HALF])
        # Photos are ordered by sport, so every fifth is a fair sample.
        rows = {"train": first[first % 5 > 0], "validation": first[::5], "test": test}
        return {split: (len(chosen), self._examples(chosen)) for split, chosen in rows.items()}

    def _examples(self, rows: np.ndarray) -> Iterator[Named]:
        for row in rows:
            name = f"im{row + 1:04}.jpg"
            photo = read_photo(self._source / "images" / name).rgb
            corners = np.array([(0, 0), photo.shape[1::-1]])
            yield name, keypoint_example(photo, corners, self._keypoints[row], joints.LSP, margin=1)


class Lspet(ExampleBuilder):
    """LSP Extended, all for training. The crop surrounds the labelled joints."""

    def __init__(self, source: Path) -> None:
        super().__init__()
        self._source = source
        # Here the third value marks the joints that have a label at all.
        self._keypoints = _read_labels(source, "LSP Extended", (14, 3)).transpose(2, 0, 1)

    def splits(self) -> dict[str, tuple[int, Iterable[Named]]]:
        outlines = [points[points[:, 2] > 0, :2] for points in self._keypoints]
        usable = {
            row: outline
            for row, outline in enumerate(outlines)
            if len(outline) >= _FEWEST_LABELS and np.ptp(outline, axis=0).any()
        }
        if dropped := len(outlines) - len(usable):
            _LOG.info(
                "Leaving out %d photos with under %d labelled joints", dropped, _FEWEST_LABELS
            )
        return {"train": (len(usable), self._examples(usable))}

    def _examples(self, outlines: dict[int, np.ndarray]) -> Iterator[Named]:
        # Hands, feet and unlabelled joints reach beyond the labels.
        margin = 1.1 * crops.MARGIN
        for row, outline in outlines.items():
            name = f"im{row + 1:05}.jpg"
            photo = read_photo(self._source / "images" / name).rgb
            yield name, keypoint_example(photo, outline, self._keypoints[row], joints.LSP, margin)


def _read_labels(source: Path, dataset: str, leading: tuple[int, int]) -> np.ndarray:
    path = source / "joints.mat"
    try:
        labels = scipy.io.loadmat(str(path))["joints"].astype(float)
    except (OSError, ValueError, LookupError, scipy.io.matlab.MatReadError) as error:
        raise InputError(
            f"{path} is missing or damaged. Give the {dataset} folder that holds joints.mat "
            "and images/."
        ) from error
    if labels.ndim != 3 or labels.shape[:2] != leading or not np.isfinite(labels).all():
        raise InputError(
            f"{path} has joints of shape {labels.shape}, where {dataset} has finite ones of shape "
            f"({leading[0]}, {leading[1]}, photos). Check whether it is lsp or lspet."
        )
    return labels
