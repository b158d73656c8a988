"""`data fit`: copies a dataset's training photos, with fitted bodies and their UVI maps."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import smpl_jax
from hmr_core import crops
from hmr_core.example import Example, stack
from hmr_core.losses import true_mesh
from hmr_core.prediction import LANDMARKS, Prediction, landmarks_of
from hmr_jax import files, labelling, pictures
from hmr_jax.keypoint_files import KeypointFile
from hmr_jax.labelling import Hint
from hmr_jax.recovery import Recovery
from input_pipeline import body_labels, datasets, stream, writing
from input_pipeline.augmentation import CONTEXT, View, reframe
from input_pipeline.encoding import decode_images
from smpl_jax import Body, InputError, cameras, prior

_LOG = logging.getLogger(__name__)

_BATCH, _SHOWN = 32, 32

Hinter = Callable[[Sequence[str], Sequence[Example]], Hint]
"""Gives a hint for stored examples and their names."""


class Fitted:
    """Photos with model-labelled bodies, fitted to their 2D keypoints."""

    def __init__(self, source: Path, body: Body, hinters: Sequence[Hinter]) -> None:
        self._records = datasets.Dataset(source).split("train", body)
        self._body, self._hinters = body, hinters
        self._kept = 0
        self._shown: list[Example] = []

    def write(self, out: Path) -> None:
        """Write the dataset, and a sheet of fits from all through it."""
        shards, facts = (
            [writing.Shard("train", self._examples)],
            writing.labelled_for(self._body, ["train"]),
        )
        writing.write(out, "fitted", shards, len(self._records), facts)
        _LOG.info("Wrote %s: %d of %d photos have a fit", out, self._kept, len(self._records))
        if self._shown:
            shown = stack(reframe(each, View(zoom=CONTEXT), 192, 96) for each in self._shown)
            mesh = true_mesh(shown, self._body)
            fits = Prediction(mesh.vertices, mesh.keypoints, jnp.asarray(shown.camera))
            sheet = pictures.sheet(shown.image, fits, self._body, _SHOWN)
            files.write_picture(out / "fits.png", sheet)
            _LOG.info("Look at %s", out / "fits.png")

    def _examples(self) -> Iterator[writing.Named]:
        pose_prior, count, done = prior.load(), len(self._records), 0
        for names, encoded in stream.stored_batches(self._records, _BATCH):
            # The last batch repeats an example, so that nothing is compiled twice.
            rows = np.minimum(np.arange(_BATCH), len(names) - 1)
            encoded = Example(*(field[rows] for field in encoded))
            stored = [decode_images(Example(*row)) for row in zip(*encoded, strict=True)]
            hints = [hinter([names[row] for row in rows], stored) for hinter in self._hinters]
            batch = labelling.label(encoded, hints, self._body, pose_prior)
            maps = _uvi_maps(batch._replace(image=np.zeros(0), uvi=np.zeros(0)), self._body)
            batch = batch._replace(uvi=np.asarray(maps), has_uvi=batch.has_body)
            for place, name in enumerate(names):
                example = Example(*(field[place] for field in batch))
                self._kept, done = self._kept + int(example.has_body), done + 1
                if example.has_body and len(self._shown) * count <= _SHOWN * (done - 1):
                    self._shown.append(example._replace(image=stored[place].image))
                yield name, example


def file_hinter(path: Path) -> Hinter:
    """Hints from a file like those of `tools/blazepose.py`."""
    file = KeypointFile(path)
    points, rows = file.names("keypoint_names"), {n: i for i, n in enumerate(file.names("names"))}
    pixels, metres = (file.points(f"keypoints_{d}d", len(points), (d,)) for d in (2, 3))
    if not len(pixels) == len(metres) == len(rows):
        raise InputError(f"{path} needs one row of keypoints for each of its different names.")
    # An extra row at the end is for photos that the file lacks.
    pixels, metres = (np.insert(x, len(x), np.nan, axis=0) for x in (pixels, metres))

    def hint(names: Sequence[str], stored: Sequence[Example]) -> Hint:
        chosen = [rows.get(name, -1) for name in names]
        in_crop = [
            crops.transform(crops.pixels_to_crop(np.asarray(example.box)), pixels[row])
            for example, row in zip(stored, chosen, strict=True)
        ]
        return Hint(points, np.stack(in_crop), metres[chosen])

    return hint


def model_hinter(recovery: Recovery) -> Hinter:
    """Hints from a trained model's meshes."""

    def hint(_: Sequence[str], stored: Sequence[Example]) -> Hint:
        view, size = View(zoom=CONTEXT), recovery.model.sizes[0]
        found = recovery.predict_crops(
            stack(reframe(x, view, size, 1) for x in stored).image, False
        )
        posed = smpl_jax.forward(recovery.body, found.pose, found.betas)
        points = landmarks_of(posed) - posed.joints[:, :1]
        in_crop = cameras.weak_perspective(points, found.camera) / CONTEXT
        return Hint(LANDMARKS, np.asarray(in_crop), np.asarray(points))

    return hint


@jax.jit
def _uvi_maps(batch: Example, body: Body) -> jax.Array:
    projection = cameras.crop_matrix(jnp.asarray(batch.camera), body_labels.MAP_SIZE)
    maps = body_labels.uvi_maps(true_mesh(batch, body).vertices, projection, body)
    return maps * batch.has_body[:, None, None, None]
