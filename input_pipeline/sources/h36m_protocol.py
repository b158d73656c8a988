"""Which of Human3.6M's subjects, cameras and frames are used, in any layout."""

from collections.abc import Callable

from input_pipeline.sources.samples import Download
from smpl_jax import InputError

CAMERAS = ("54138969", "55011271", "58860488", "60457274")
STRIDE = 5

_TRAIN, _TEST, _FRONTAL = (1, 5, 6, 7, 8), (9, 11), 3


def present(download: Download, has: Callable[[int], bool]) -> list[int]:
    """The subjects that the download has."""
    if not (found := list(filter(has, _TRAIN + _TEST))):
        raise InputError(
            f"{download.path} is not Human3.6M. Expected S1/Videos/, extracted/S1/Videos/ or "
            "annotations/Human36M_subject1_data.json, or the same for another subject."
        )
    if missing := [f"S{number}" for number in _TRAIN + _TEST if number not in found]:
        download.notes.add(f"The download lacks {', '.join(missing)}, which the papers use.")
    return found


def split_of(subject: int, camera: int) -> str:
    """Protocol 2 is `test_frontal`, and protocol 1 is both test splits."""
    if subject in _TRAIN:
        return "train"
    return "test_frontal" if camera == _FRONTAL else "test_other"
