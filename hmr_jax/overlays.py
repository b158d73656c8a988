"""Draws people over their picture, and from the side."""

import functools
import itertools
from collections.abc import Callable, Sequence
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

Meshes = Sequence[np.ndarray]
"""The vertices of each row, where the caller has them already."""

_LONGEST_SIDE = 1600
# Every mesh is drawn at one size and then scaled, so that no picture's size needs a compilation.
_PHOTO_TILE, _VIDEO_TILE = 640, 256


def overlay(
    image: np.ndarray, people: People, with_uvi: bool = False, vertices: Meshes | None = None
) -> np.ndarray:
    """RGB bytes: the picture with its meshes, the same turned a quarter, and perhaps UVI maps."""
    zoom = min(1, _LONGEST_SIDE / max(image.shape[:2]))
    size = np.maximum(np.round(zoom * np.array(image.shape[1::-1])), 1).astype(int)
    front = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
    panels = [front, np.full_like(front, 255), *([front // 3] if with_uvi else [])]
    tile = _VIDEO_TILE if people.frame_rate else _PHOTO_TILE
    for row in np.argsort(-people.translation[:, 2]):
        mesh = (people.vertices if vertices is None else vertices)[row]
        color, focal = COLORS[people.track[row] % len(COLORS)], zoom * people.focal_length[row]
        _draw(people.body.faces, focal, color, tile, panels[:2], [mesh, _turned(mesh)])
        if with_uvi and people.uvi is not None:
            _paste_uvi(panels[2], people.uvi[row], zoom * people.crop[row])
    return cv2.hconcat(panels)


def write_video(path: Path, source: Path, people: People) -> None:
    """Write the overlay of each of the source's frames."""
    from hmr_jax.video import writing  # Photos need none of their imports.
    from input_pipeline.videos import Frame, Video

    meshes = people.each_mesh()

    def drawn(frame: Frame) -> Frame:
        own = people[slice(*np.searchsorted(people.frame, [frame.number, frame.number + 1]))]
        vertices = list(itertools.islice(meshes, len(own)))
        return frame._replace(rgb=overlay(frame.rgb, own, people.uvi is not None, vertices))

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
    faces: jax.Array,
    focal: float,
    color: np.ndarray,
    tile: int,
    canvases: list[np.ndarray],
    meshes: list[np.ndarray],
) -> None:
    """Each mesh on its canvas, in one call, since one mesh keeps only one core busy."""
    size, planes = np.array(canvases[0].shape[1::-1]), np.array([mesh.T for mesh in meshes])
    pixels = focal * planes[:, :2] / np.maximum(planes[:, 2:], 1e-3)
    lows = np.clip(np.floor(pixels.min(axis=-1) + size / 2), 0, size).astype(int)
    extents = np.clip(np.ceil(pixels.max(axis=-1) + size / 2), 0, size).astype(int) - lows
    zooms = tile / extents.max(axis=-1, initial=1)
    views = (np.stack(meshes), zooms * focal, zooms[:, None] * (size / 2 - lows), color)
    tiles = np.asarray(_renderer(tile)(faces, *(x.astype(np.float32) for x in views)))
    for canvas, drawn, (left, top), (width, height) in zip(
        canvases, tiles, lows, extents, strict=True
    ):
        if width and height:
            side = max(width, height)
            method = cv2.INTER_AREA if tile > side else cv2.INTER_LINEAR
            layer = cv2.resize(drawn, (side, side), interpolation=method)[:height, :width]
            under = canvas[top : top + height, left : left + width]
            behind = cv2.merge([255 - layer[..., 3]] * 3)
            lit = cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)
            under[:] = cv2.add(lit, cv2.multiply(under, behind, scale=1 / 255))


@functools.cache
def _renderer(tile: int) -> Callable[..., jax.Array]:
    def rgba(
        faces: jax.Array, vertices: jax.Array, focal: jax.Array, centre: jax.Array, color: jax.Array
    ) -> jax.Array:
        projection = cameras.perspective_matrix(focal, centre)
        fragments = raster.rasterize(vertices, faces, projection, (tile, tile), cull=True)
        lit = render.shade(fragments, vertices, faces, (1.0,)) * color
        both = jnp.concatenate([lit, fragments.face[..., None] >= 0], axis=-1)
        return (255 * both + 0.5).astype(np.uint8)

    return programs.remembered(rgba, tile)
