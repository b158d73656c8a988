"""UVI maps of 16 posed bodies that fill their crops. Both sides cull, and start from vertices."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import smpl_jax
from benchmarks.racing import Race
from hmr_core.example import pack_uvi
from hmr_jax.model import load_body
from smpl_jax import cameras, prior, raster, render


def races(body_file: Path) -> Iterator[Race]:
    """It needs OSMesa, such as Debian's libosmesa6."""
    body = load_body(body_file)
    keys = jax.random.split(jax.random.key(1), 16)
    poses = jax.vmap(prior.sample, (None, 0))(prior.load(), keys)
    upright = np.array(smpl_jax.forward(body, poses, np.zeros(10)).vertices)
    upright -= (upright.min(axis=1, keepdims=True) + upright.max(axis=1, keepdims=True)) / 2
    upright /= np.abs(upright[..., :2]).max(axis=(1, 2), keepdims=True)
    vertices = jax.device_put(upright * np.array([1, -1, -1], np.float32))
    for size in (56, 224):
        theirs, ours = (
            _pyrender(body, upright, size),
            functools.partial(_draw, body, vertices, size),
        )
        yield Race(f"16 UVI maps, {size} px", "pyrender on OSMesa", theirs, ours, 0.005, 0.002)


@functools.partial(jax.jit, static_argnums=2)
def _draw(body: smpl_jax.Body, vertices: jax.Array, size: int) -> list[jax.Array]:
    projection = cameras.crop_matrix(jax.numpy.array([1.0, 0, 0]), size)
    fragments = raster.rasterize(vertices, body.faces, projection, (size, size), cull=True)
    return [pack_uvi(render.uvi_map(body, fragments))]


def _pyrender(body: smpl_jax.Body, meshes: np.ndarray, size: int) -> Any:
    os.environ["PYOPENGL_PLATFORM"] = "osmesa"
    import pyrender

    # A vertex on a seam has a copy in each chart.
    part, uv = jax.device_get(jax.tree.leaves(body.charts))
    corners = np.column_stack([np.ravel(body.faces), uv.reshape(-1, 2), part.repeat(3) / 255])
    copies, faces = np.unique(corners, axis=0, return_inverse=True)
    sources = copies[:, 0].astype(int)
    colors = np.pad(copies[:, 1:], ((0, 0), (0, 1)), constant_values=1).astype(np.float32)
    renderer, scene = pyrender.OffscreenRenderer(size, size), pyrender.Scene(bg_color=np.zeros(4))
    scene.add(pyrender.OrthographicCamera(1, 1, 3, 7), pose=np.eye(4) + 5 * np.diag([0, 0, 1], 1))

    def draw(vertices: np.ndarray) -> np.ndarray:
        shape = pyrender.Primitive(vertices[sources], indices=faces.reshape(-1, 3), color_0=colors)
        node = scene.add(pyrender.Mesh([shape]))
        picture, _ = renderer.render(scene, pyrender.RenderFlags.FLAT)
        scene.remove_node(node)
        return picture

    return lambda: [np.stack([draw(vertices) for vertices in meshes])]
