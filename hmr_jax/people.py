"""The people found in a photo or a video, and the .npz file that holds them."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

import smpl_jax
from hmr_jax import files, programs
from smpl_jax import NUM_BETAS, Body, joints

FORMAT_VERSION = 1
KEYPOINT_NAMES = (*joints.COCO, "neck", "head_top")

Row = dict[str, Any]
"""One person in one picture: a value for each field of `People` that has a row for each."""

_ROWS = {
    "pose": ((24, 3), np.float32),
    "betas": ((NUM_BETAS,), np.float32),
    "translation": ((3,), np.float32),
    "focal_length": ((), np.float32),
    "box": ((4,), np.float32),
    "crop": ((4,), np.float32),
    "frame": ((), np.int64),
    "time": ((), np.float64),
    "track": ((), np.int64),
}
_DERIVED = ("joints", "joint_names", "keypoints_2d", "keypoint_names")
_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class People:
    """One row for each person in each picture; docs/predicting.md describes the fields.

    Metres, in the camera's axes: x right, y down and z forward. Joints, keypoints and vertices
    are worked out from the other fields when they are first asked for.
    """

    pose: Float[np.ndarray, "n 24 3"]
    betas: Float[np.ndarray, "n 10"]
    translation: Float[np.ndarray, "n 3"]
    focal_length: Float[np.ndarray, " n"]
    box: Float[np.ndarray, "n 4"]
    crop: Float[np.ndarray, "n 4"]
    frame: Int[np.ndarray, " n"]
    time: Float[np.ndarray, " n"]
    track: Int[np.ndarray, " n"]
    uvi: Float[np.ndarray, "n size size 3"] | None
    image_size: Int[np.ndarray, "2"]
    frame_rate: float
    body: Body = dataclasses.field(repr=False)

    joint_names = joints.SKELETON
    keypoint_names = KEYPOINT_NAMES

    @classmethod
    def of(
        cls, rows: Sequence[Row], body: Body, image_size: Sequence[int], frame_rate: float = 0.0
    ) -> "People":
        """From rows, of which there may be none. A photo has no frame rate."""
        columns = {
            name: np.array([row[name] for row in rows], kind).reshape(-1, *shape)
            for name, (shape, kind) in _ROWS.items()
        }
        uvi = np.array([row["uvi"] for row in rows]) if rows and "uvi" in rows[0] else None
        return cls(
            **columns, uvi=uvi, image_size=np.array(image_size), frame_rate=frame_rate, body=body
        )

    def __len__(self) -> int:
        return len(self.pose)

    def __getitem__(self, rows: slice | np.ndarray) -> "People":
        """Some of the rows, as in `people[people.track == 0]`."""
        names = [*_ROWS] if self.uvi is None else [*_ROWS, "uvi"]
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in names})

    def tracks(self) -> Iterator[tuple[int, "People"]]:
        """Each identity, with its rows."""
        return ((int(track), self[self.track == track]) for track in np.unique(self.track))

    @property
    def joints(self) -> Float[np.ndarray, "n 24 3"]:
        return self._points[0]

    @property
    def keypoints(self) -> Float[np.ndarray, "n 19 3"]:
        return self._points[1]

    @property
    def keypoints_2d(self) -> Float[np.ndarray, "n 19 2"]:
        on_plane = self.keypoints[..., :2] / self.keypoints[..., 2:]
        return (self.focal_length[:, None, None] * on_plane + self.image_size / 2).astype("f")

    @functools.cached_property
    def vertices(self) -> Float[np.ndarray, "n vertices 3"]:
        return self._posed(2)[0]

    def each_mesh(self) -> Iterator[Float[np.ndarray, "vertices 3"]]:
        """The rows of `vertices`, without holding them all."""
        for start in range(0, len(self), _AT_ONCE):
            yield from self[start : start + _AT_ONCE].vertices

    @property
    def faces(self) -> Int[np.ndarray, "faces 3"]:
        return np.asarray(self.body.faces)

    def save(self, path: str | Path, vertices: bool = False) -> None:
        """Write an .npz file that opens without pickle. A video's has `vertices` on request."""
        names = [*_ROWS, *_DERIVED, "image_size", "frame_rate"]
        names += ["vertices", "faces"] if vertices or not self.frame_rate else []
        names += [] if self.uvi is None else ["uvi"]
        header = {"format_version": FORMAT_VERSION, "body_fingerprint": self.body.fingerprint}
        files.write_arrays(Path(path), header | {name: getattr(self, name) for name in names})

    def export(self, path: str | Path) -> list[Path]:
        """Write the format that the ending names. Returns the files, since some need several."""
        from hmr_jax import exports  # It imports this module.

        return exports.write(self, Path(path))

    @functools.cached_property
    def _points(self) -> list[np.ndarray]:
        return self._posed(0, 1)

    def _posed(self, *wanted: int) -> list[np.ndarray]:
        """Those results of `_forward`, in batches of one size so that one is ever compiled."""
        batches = []
        for start in range(0, max(len(self), 1), _AT_ONCE):
            given = [x[start : start + _AT_ONCE] for x in (self.pose, self.betas, self.translation)]
            count = len(given[0])
            padded = (np.resize(x, (_AT_ONCE, *x.shape[1:])).astype("f") for x in given)
            results = _forward(self.body, *padded)
            batches.append([np.asarray(results[place])[:count] for place in wanted])
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


@programs.remembered
def _forward(
    body: Body, pose: jax.Array, betas: jax.Array, translation: jax.Array
) -> tuple[jax.Array, ...]:
    mesh = smpl_jax.forward(body, pose, betas)
    keypoints = mesh.keypoints[:, joints.indices(KEYPOINT_NAMES, body.keypoint_names)]
    return tuple(x + translation[:, None] for x in (mesh.joints, keypoints, mesh.vertices))
