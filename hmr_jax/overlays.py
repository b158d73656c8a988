"""Draws people over their picture, and from the side."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from hmr_jax import pictures, programs
from hmr_jax.people import People
from smpl_jax import cameras, raster, render

COLORS = np.array(
    [
        (0.62, 0.74, 0.92),
        (0.95, 0.72, 0.55),
        (0.62, 0.86, 0.66),
        (0.9, 0.66, 0.8),
        (0.9, 0.86, 0.58),
    ],
    np.float32,
)
"""Identities take them in turn."""

_LONGEST_SIDE = 1600
# Every mesh is drawn at one size and then scaled, so that no picture's size needs a compilation.
_PHOTO_TILE, _VIDEO_TILE = 640, 256


def overlay(image: np.ndarray, people: People, with_uvi: bool = False) -> np.ndarray:
    """RGB bytes: the picture with its meshes, the same turned a quarter, and perhaps UVI maps."""
    zoom = min(1, _LONGEST_SIDE / max(image.shape[:2]))
    size = np.maximum(np.round(zoom * np.array(image.shape[1::-1])), 1).astype(int)
    front = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
    side, maps = np.full_like(front, 255), front // 3
    tile = _VIDEO_TILE if people.frame_rate else _PHOTO_TILE
    with ThreadPoolExecutor(2) as pool:  # The rasteriser keeps only one core busy.
        for row in np.argsort(-people.translation[:, 2]):
            vertices, color = people.vertices[row], COLORS[people.track[row] % len(COLORS)]
            draw = functools.partial(
                _draw, people.faces, zoom * people.focal_length[row], color, tile
            )
            list(pool.map(draw, (front, side), (vertices, _turned(vertices))))
            if people.uvi is not None:
                _paste_uvi(maps, people.uvi[row], zoom * people.crop[row])
    return np.hstack([front, side, maps] if with_uvi else [front, side])


def write_video(path: Path, source: Path, people: People) -> None:
    """Write the overlay of each of the source's frames."""
    from hmr_jax.video import writing  # Photos need none of their imports.
    from input_pipeline.videos import Frame, Video

    def drawn(frame: Frame) -> Frame:
        rows = slice(*np.searchsorted(people.frame, [frame.number, frame.number + 1]))
        return frame._replace(rgb=overlay(frame.rgb, people[rows], people.uvi is not None))

    writing.write(path, map(drawn, Video(source)), people.frame_rate)


def _turned(vertices: np.ndarray) -> np.ndarray:
    """On the spot, about the vertical as it looks from the camera."""
    centre = vertices.mean(axis=0)
    ahead = centre / np.linalg.norm(centre)
    down = np.array([0, 1, 0]) - ahead[1] * ahead
    turn = cv2.Rodrigues(np.pi / 2 * down / np.linalg.norm(down))[0]
    return ((vertices - centre) @ turn.T + centre).astype(np.float32)


def _paste_uvi(canvas: np.ndarray, uvi: np.ndarray, crop: np.ndarray) -> None:
    cell = crop[2] / len(uvi)
    affine = np.column_stack([cell * np.eye(2), crop[:2] + (cell - 1) / 2])
    colors = np.round(255 * pictures.uvi_colors(uvi)).astype(np.uint8)
    layer = cv2.warpAffine(colors, affine, canvas.shape[1::-1], flags=cv2.INTER_NEAREST)
    np.copyto(canvas, layer, where=layer[..., :1] > 0)


def _draw(
    faces: np.ndarray,
    focal: float,
    color: np.ndarray,
    tile: int,
    canvas: np.ndarray,
    vertices: np.ndarray,
) -> None:
    size = np.array(canvas.shape[1::-1])
    pixels = focal * vertices[:, :2] / np.maximum(vertices[:, 2:], 1e-3) + size / 2
    low = np.clip(np.floor(pixels.min(axis=0)), 0, size).astype(int)
    width, height = np.clip(np.ceil(pixels.max(axis=0)), 0, size).astype(int) - low
    if not (width and height):
        return
    side = max(width, height)
    zoom = tile / side
    drawn = _renderer(tile)(vertices, faces, np.float32(zoom * focal), zoom * (size / 2 - low))
    method = cv2.INTER_AREA if zoom > 1 else cv2.INTER_LINEAR
    layer = cv2.resize(np.asarray(drawn), (side, side), interpolation=method)[:height, :width]
    under = canvas[low[1] : low[1] + height, low[0] : low[0] + width]
    under[:] = (255 * color * layer[..., :1] + (1 - layer[..., 1:]) * under + 0.5).clip(0, 255)


@functools.cache
def _renderer(tile: int) -> Callable[..., jax.Array]:
    def brightness_and_alpha(
        vertices: jax.Array, faces: jax.Array, focal: jax.Array, centre: jax.Array
    ) -> jax.Array:
        projection = cameras.perspective_matrix(focal, centre)
        fragments = raster.rasterize(vertices, faces, projection, (tile, tile))
        return jnp.dstack([render.shade(fragments, vertices, faces, (1.0,)), fragments.face >= 0])

    return programs.remembered(brightness_and_alpha, tile)
