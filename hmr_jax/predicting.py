"""`predict`: finds the photos, and writes each one's people and overlay."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import rich.progress
from rich.console import Console

from hmr_jax import files, overlays
from hmr_jax.predictor import Predictor, Scene
from input_pipeline.photos import find_photos
from smpl_jax import InputError

_LOG = logging.getLogger(__name__)

_OVERLAY = ".overlay.jpg"
_PHOTOS_AT_ONCE, _BYTES_AT_ONCE = 8, 1 << 28


def plan(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """The photo for each name in `out`, to which its results add their endings."""
    photos: dict[Path, Path] = {}
    for given in inputs:
        if given.is_dir():
            found = [path for path in find_photos(given) if not path.name.endswith(_OVERLAY)]
            names = {out / path.relative_to(given): path for path in found}
        else:
            names = {out / given.name: given} if given.is_file() else {}
        if not names:
            fault = "holds no photos" if given.is_dir() else "does not exist"
            raise InputError(f"{given} {fault}. Give photos, or folders of them.")
        for name, photo in names.items():
            if not photos.setdefault(name, photo).samefile(photo):
                raise InputError(
                    f"{photos[name]} and {photo} would both be written to {name}.npz. Give the "
                    "folder that holds both, or run them with different --out folders."
                )
    return photos


def run(
    predictor: Predictor,
    photos: dict[Path, Path],
    boxes: Sequence[Sequence[float]] | None,
    focal_length: float | None,
) -> None:
    """Do every photo that can be done, then raise if any could not."""
    console, done = Console(stderr=True), 0

    def groups() -> Iterator[dict[Path, Scene]]:
        group: dict[Path, Scene] = {}
        for name, photo in rich.progress.track(
            photos.items(), "Predicting", console=console, disable=not console.is_terminal
        ):
            try:
                group[name] = Scene.of(photo, boxes, focal_length)
            except (InputError, OSError) as error:
                fault = str(error) if str(photo) in str(error) else f"{photo}: {error}"
                if len(photos) == 1:
                    raise InputError(fault) from error
                console.out(f"Error: {fault}", highlight=False)
            held = sum(scene.image.nbytes for scene in group.values())
            if len(group) == _PHOTOS_AT_ONCE or held > _BYTES_AT_ONCE:
                yield group
                group = {}
        yield group

    for group in groups():
        found = predictor.predict_scenes(list(group.values()))
        for (name, scene), people in zip(group.items(), found, strict=True):
            people.save(f"{name}.npz")
            files.write_picture(Path(f"{name}{_OVERLAY}"), overlays.overlay(scene.image, people))
            _LOG.info("Wrote %s.npz and %s%s", name, name.name, _OVERLAY)
            done += 1
    if done < len(photos):
        raise InputError(f"{len(photos) - done} of {len(photos)} photos failed; see above.")
