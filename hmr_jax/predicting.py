"""`predict`: finds the photos and videos, and writes each one's people, overlay and exports."""

import dataclasses
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from hmr_core import progress
from hmr_jax import files, overlays, video
from hmr_jax.people import People
from hmr_jax.predictor import Given, Predictor
from hmr_jax.scenes import Scene
from input_pipeline import photos
from smpl_jax import InputError

_LOG = logging.getLogger(__name__)

_OVERLAY = ".overlay"
_PHOTOS_AT_ONCE, _BYTES_AT_ONCE = 16, 1 << 28


def plan(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """The input for each name in `out`, to which its results add their endings."""
    sources: dict[Path, Path] = {}
    for given in inputs:
        if given.is_dir():
            found = photos.find_files(given, photos.ENDINGS + video.ENDINGS)
            names = {out / x.relative_to(given): x for x in found if not x.stem.endswith(_OVERLAY)}
        else:
            names = {out / given.name: given} if given.is_file() else {}
        if not names:
            fault = "holds no photos or videos" if given.is_dir() else "does not exist"
            raise InputError(f"{given} {fault}. Give photos, videos, or folders of them.")
        for name, source in names.items():
            if sources.setdefault(name, source).resolve() != source.resolve():
                raise InputError(
                    f"{sources[name]} and {source} would both be written to {name}.npz. Give the "
                    "folder that holds both, or run them with different --out folders."
                )
    return sources


@dataclasses.dataclass(frozen=True)
class Job:
    """What the command was asked to do; see `Predictor.predict`."""

    predictor: Predictor
    boxes: Given
    focal_length: float | None
    whole_image: bool
    smooth: bool
    uvi: bool
    vertices: bool
    exports: Sequence[str]

    def run(self, sources: dict[Path, Path]) -> None:
        """Do every input that can be done, then raise if any could not."""
        if self.boxes is None and not self.whole_image:
            _ = self.predictor.detector  # If it cannot be had, no input is to blame.
        waiting: dict[Path, Scene] = {}
        failed = 0
        stills = {name: path for name, path in sources.items() if not video.is_video(path)}
        clips = [item for item in sources.items() if item[0] not in stills]
        for inputs in (progress.shown(stills.items(), "Photos", len(stills)), clips):
            for name, source in inputs:
                try:
                    if name in stills:
                        waiting[name] = self._scene(source)
                    else:
                        self._do_video(name, source)
                except InputError as error:
                    fault = str(error) if str(source) in str(error) else f"{source}: {error}"
                    if len(sources) == 1:
                        raise InputError(fault) from error
                    print(f"Error: {fault}", file=sys.stderr)
                    failed += 1
                held = sum(scene.image.nbytes for scene in waiting.values())
                if len(waiting) == _PHOTOS_AT_ONCE or held > _BYTES_AT_ONCE:
                    self._do_photos(waiting)
            self._do_photos(waiting)
        if failed:
            raise InputError(f"{failed} of {len(sources)} inputs failed; see above.")

    def _scene(self, photo: Path) -> Scene:
        return self.predictor.scene(photo, self.boxes, self.focal_length, self.whole_image)

    def _do_photos(self, waiting: dict[Path, Scene]) -> None:
        found = self.predictor.predict_scenes(list(waiting.values()), self.uvi)
        for (name, scene), people in zip(waiting.items(), found, strict=True):
            picture = overlays.overlay(scene.image, people, self.uvi)
            files.write_picture(Path(f"{name}{_OVERLAY}.jpg"), picture)
            self._write(name, people)
        waiting.clear()

    def _do_video(self, name: Path, source: Path) -> None:
        options = {"whole_image": self.whole_image, "smooth": self.smooth, "uvi": self.uvi}
        people = self.predictor.predict(source, self.boxes, self.focal_length, **options)
        self._write(name, people)
        overlays.write_video(Path(f"{name}{_OVERLAY}.mp4"), source, people)

    def _write(self, name: Path, people: People) -> None:
        people.save(f"{name}.npz", self.vertices)
        for ending in self.exports if len(people) else ():
            people.export(f"{name}.{ending}")
        count = len(set(people.track))
        found = {0: "nobody found", 1: "1 person"}.get(count, f"{count} people")
        _LOG.info("Wrote %s.npz: %s", name, found)
