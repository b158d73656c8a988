"""Runs a trained model on each person of some scenes, and puts them in their picture's camera."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hmr_core import crops, mirroring, refining
from hmr_core.example import AnyArray
from hmr_core.lens import Lens
from hmr_core.prediction import Prediction
from hmr_core.trunks import dinov2
from hmr_jax import model_files, programs
from hmr_jax.model import Constants
from hmr_jax.people import Row
from hmr_jax.scenes import Scene
from smpl_jax import InputError, fitting, root_joint, rotations
from smpl_jax.precision import matmul

_FAR_AWAY = 1e-4  # A crop's half side over the focal length, at which perspective is weak.
# Training makes cut-off people by enlarging small photos, so networks know them best when soft.
_CUT_OFF_DETAIL = 0.55
_NARROW = 0.58  # Of a crop's width. It leaves room for a hand in the middle two thirds.
_OF_THE_CROP = ("vertices", "keypoints", "camera", "pose", "betas", "uvi")


class Recovery:
    """A trained model. `hmr_jax.load` documents the arguments."""

    def __init__(
        self, model: str | Path, body: str | Path, trunk: str | Path, refine: bool | None
    ) -> None:
        self.model, stored, variables = model_files.load(model, body, trunk)
        self.body = self.model.body
        refine = stored.get("refine", False) if refine is None else refine
        frozen = dinov2.merge_adapters(self.model.frozen, variables.get("params", {}))
        constants = Constants(self.model.geometry, frozen)
        self._arrays = jax.device_put((variables, constants, refining.knowledge(self.body)))
        self._network, self._source = (stored["method"], stored["model"], bool(refine)), model
        self._refines, self._program = bool(refine), functools.cache(self._new_program)

    def predict_crops(self, images: AnyArray, mirror: bool = True) -> Prediction:
        """The prediction for crops of the network's size, refined if that is this one's way.

        With `mirror`, refinement also looks at the mirror image, which takes twice as long.
        """
        lens = Lens(*jax.device_put((np.zeros((len(images), 2)), np.full(len(images), _FAR_AWAY))))
        return Prediction(**self._run(images, lens, mirror)[0])

    def rows(
        self, scenes: Iterable[Scene], uvi: bool = False, quick: bool = False
    ) -> Iterator[Row]:
        """Each person of each scene in turn. Only their crops are kept while they wait.

        `quick` is for video, whose frames check one another. It leaves out the mirror image, and
        lets a transformer skip the sides of a batch of upright people.
        """
        waiting = (self._cut(scene, row) for scene in scenes for row in range(len(scene.boxes)))
        size, first = 4 if jax.default_backend() == "cpu" else 32, True
        while group := list(itertools.islice(waiting, size)):
            # Two sizes are ever compiled, and one of them only for a person who comes alone.
            padded = group + group[-1:] * (0 if first and len(group) == 1 else size - len(group))
            images, lens = jax.tree.map(lambda *x: np.stack(x), *(each[1:] for each in padded))
            upright = all(row["box"][2] < _NARROW * row["crop"][2] for row, _, _ in group)
            crop, placed = self._run(images, lens, not quick, narrow=quick and upright)
            if uvi and "uvi" not in crop:
                raise InputError("This model draws no UVI maps. Leave out --uvi.")
            placed |= {"uvi": crop["uvi"]} if uvi else {}
            for place, (row, _, _) in enumerate(group):
                yield row | {name: values[place] for name, values in placed.items()}
            first = False

    def _run(self, images: AnyArray, lens: Lens, mirror: bool, narrow: bool = False) -> Any:
        program = self._program(mirror and self._refines, narrow and bool(self.model.frozen))
        with fitting.ONE_AT_A_TIME:
            return jax.device_get(program(*self._arrays, images, lens))

    def _new_program(self, mirror: bool, narrow: bool) -> Callable[..., Any]:
        settings = (self._network, mirror, narrow)
        return programs.remembered(lambda *x: self._recover(mirror, narrow, *x), settings)

    def _cut(self, scene: Scene, row: int) -> tuple[Row, np.ndarray, Lens]:
        box, focal = scene.boxes[row], scene.focal_length
        square = crops.around_box(box, scene.margin)
        image = crops.warp(scene.image, crops.pixels_to_crop(square), self.model.sizes[0])
        if self._refines and scene.is_cut_off(row):
            image = crops.soften(image, _CUT_OFF_DETAIL)
        centre = square[:2] + (square[2:] - scene.image.shape[1::-1]) / 2
        known = {"box": box, "crop": square, "focal_length": focal, "track": scene.tracks[row]}
        known |= {"frame": scene.frame, "time": scene.time}
        return known, image, Lens(centre / focal, square[2] / 2 / focal)

    def _recover(
        self,
        mirror: bool,
        narrow: bool,
        variables: Any,
        constants: Constants,
        knowledge: refining.Knowledge,
        images: jax.Array,
        lens: Lens,
    ) -> tuple[dict[str, jax.Array], dict[str, jax.Array]]:
        """The prediction for the crop, and the body in the picture's camera."""
        # Here, since it takes a trace, which a remembered program does not need.
        model_files.check_variables(variables, self.model, self._source)
        views, body = jnp.vstack([images, images[:, :, ::-1]]) if mirror else images, knowledge.body
        found = refining.with_parameters(
            self.model.apply(variables, views, constants, narrow), knowledge
        )
        if mirror:
            halves = (jax.tree.map(lambda x, i=i: jnp.split(x, 2)[i], found) for i in range(2))
            found = mirroring.merge(next(halves), next(halves), body)
        if self._refines:
            found = refining.refine(found, knowledge, lens)
        assert found.pose is not None and found.betas is not None
        root = matmul(lens.turn, rotations.axis_angle_to_matrix(found.pose[:, 0]))
        pose = found.pose.at[:, 0].set(rotations.matrix_to_axis_angle(root))
        crop = {name: x for name in _OF_THE_CROP if (x := getattr(found, name)) is not None}
        translation = lens.place(found.camera) - root_joint(body, found.betas)
        return crop, {"pose": pose, "betas": found.betas, "translation": translation}
