"""Draws people over their photo, and from the side."""

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from hmr_jax.people import People
from smpl_jax import cameras, raster, render

_LONGEST_SIDE = 1600
# Every mesh is drawn at this size and then scaled, so that no photo's size needs a compilation.
_TILE = 640


def overlay(image: np.ndarray, people: People) -> np.ndarray:
    """RGB bytes: the photo with its meshes, and beside it the same meshes turned a quarter."""
    zoom = min(1, _LONGEST_SIDE / max(image.shape[:2]))
    size = np.maximum(np.round(zoom * np.array(image.shape[1::-1])), 1).astype(int)
    front = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
    side = np.full_like(front, 255)
    for row in np.argsort(-people.joints[:, 0, 2]):
        vertices, root = people.vertices[row], people.joints[row, 0]
        # Turned on the spot, about the vertical as it looks from the camera.
        ahead = root / np.linalg.norm(root)
        down = np.array([0, 1, 0]) - ahead[1] * ahead
        turn = cv2.Rodrigues(np.pi / 2 * down / np.linalg.norm(down))[0]
        for canvas, points in ((front, vertices), (side, (vertices - root) @ turn.T + root)):
            _draw(canvas, points, people.faces, zoom * people.focal_length[row])
    return np.hstack([front, side])


def _draw(canvas: np.ndarray, vertices: np.ndarray, faces: np.ndarray, focal: float) -> None:
    size = np.array(canvas.shape[1::-1])
    pixels = focal * vertices[:, :2] / np.maximum(vertices[:, 2:], 1e-3) + size / 2
    low = np.clip(np.floor(pixels.min(axis=0)), 0, size).astype(int)
    width, height = np.clip(np.ceil(pixels.max(axis=0)), 0, size).astype(int) - low
    if not (width and height):
        return
    side = max(width, height)
    zoom = _TILE / side
    tile = _tile(np.float32(vertices), faces, np.float32(zoom * focal), zoom * (size / 2 - low))
    method = cv2.INTER_AREA if zoom > 1 else cv2.INTER_LINEAR
    layer = cv2.resize(np.asarray(tile), (side, side), interpolation=method)[:height, :width]
    under = canvas[low[1] : low[1] + height, low[0] : low[0] + width]
    under[:] = np.round(255 * layer[..., :3] + (1 - layer[..., 3:]) * under).clip(0, 255)


@jax.jit
def _tile(vertices: jax.Array, faces: jax.Array, focal: jax.Array, centre: jax.Array) -> jax.Array:
    """RGBA, with the colours already multiplied by alpha."""
    projection = cameras.perspective_matrix(focal, centre)
    fragments = raster.rasterize(vertices, faces, projection, (_TILE, _TILE))
    return jnp.dstack([render.shade(fragments, vertices, faces), fragments.face >= 0])
