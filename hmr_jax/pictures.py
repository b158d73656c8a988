"""A sheet of predictions, for a person to look at."""

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from hmr_core.example import AnyArray
from hmr_core.prediction import Prediction
from smpl_jax import Body, cameras, parts, render

_TILE, _COLUMNS = 192, 8


def sheet(images: AnyArray, prediction: Prediction, body: Body, most: int = _COLUMNS) -> np.ndarray:
    """RGB bytes. Rows: the crops, their UVI maps if any, the overlays, and views from the side."""
    images, shown = jax.tree.map(lambda x: np.asarray(x[:most]), (images, prediction))
    photos = _enlarge(images, cv2.INTER_LINEAR) / np.float32(255)
    rows = [photos, *_draw_meshes(photos, shown.vertices, shown.camera, body.faces)]
    if shown.uvi is not None:
        rows.insert(1, _enlarge(uvi_colors(shown.uvi), cv2.INTER_NEAREST))
    return grid(np.round(255 * np.nan_to_num(np.hstack(rows)).clip(0, 1)).astype(np.uint8))


def grid(tiles: np.ndarray) -> np.ndarray:
    """Pictures of one size, in rows."""
    columns = min(len(tiles), _COLUMNS)
    tiles = np.pad(tiles, [(0, -len(tiles) % columns), (0, 0), (0, 0), (0, 0)])
    return np.vstack([np.hstack(list(band)) for band in np.split(tiles, len(tiles) // columns)])


def uvi_colors(uvi: AnyArray) -> np.ndarray:
    """RGB from 0 to 1: the part, U and V."""
    return np.asarray(uvi)[..., [2, 0, 1]] / [parts.NUM_PARTS, 1, 1]


@jax.jit
def _draw_meshes(
    photos: jax.Array, vertices: jax.Array, camera: jax.Array, faces: jax.Array
) -> jax.Array:
    from_the_side = vertices[..., ::-1] * np.array([1, 1, -1])
    projection = cameras.crop_matrix(jnp.stack([camera, camera.at[:, 1].set(0)]), _TILE)
    canvases = jnp.stack([photos, jnp.ones_like(photos)])
    return render.overlay(canvases, jnp.stack([vertices, from_the_side]), faces, projection)


def _enlarge(images: np.ndarray, method: int) -> np.ndarray:
    return np.stack([cv2.resize(image, (_TILE, _TILE), interpolation=method) for image in images])
