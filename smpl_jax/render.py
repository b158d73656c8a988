"""UVI maps, shaded people and overlays, drawn from the rasteriser's fragments."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from smpl_jax.body import Body
from smpl_jax.errors import InputError
from smpl_jax.raster import Fragments, blend, interpolate, rasterize

_CLAY = (0.62, 0.74, 0.92)
_HEADLIGHT = (-0.3, -0.4, -0.866)


def uvi_map(body: Body, fragments: Fragments) -> Float[Array, "*b h w 3"]:
    """U and V in [0, 1] and the part's number, at each pixel; all zero on the background."""
    if body.charts is None:
        raise InputError(
            f"{body.name} has no UV charts (face_part and face_uv), which UVI maps need. "
            "Borrow the open body's with smpl_jax.transfer.complete."
        )
    uv = blend(fragments, body.charts.face_uv)
    part = jnp.where(fragments.face >= 0, body.charts.face_part[fragments.face], 0)
    return jnp.concatenate([jnp.clip(uv, 0, 1), part[..., None]], axis=-1)


def vertex_normals(
    vertices: Float[Array, "*b vertices 3"], faces: Int[Array, "faces 3"]
) -> Float[Array, "*b vertices 3"]:
    """Unit normals, weighted by the area of the faces round each vertex."""
    a, b, c = (vertices[..., faces[:, k], :] for k in range(3))
    summed = jnp.zeros_like(vertices).at[..., faces, :].add(jnp.cross(b - a, c - a)[..., None, :])
    return summed * jax.lax.rsqrt(jnp.sum(summed**2, axis=-1, keepdims=True) + 1e-30)


def shade(
    fragments: Fragments,
    vertices: Float[Array, "*b vertices 3"],
    faces: Int[Array, "faces 3"],
    color: Float[ArrayLike, "*b #vertices 3"] | tuple[float, ...] = _CLAY,
    light: Float[ArrayLike, "*b 3"] | tuple[float, ...] = _HEADLIGHT,
    ambient: Float[ArrayLike, "*b"] = 0.3,
) -> Float[Array, "*b h w 3"]:
    """Diffuse RGB in [0, 1] on black. `light` is the unit direction towards the lamp."""
    facing = jnp.sum(vertex_normals(vertices, faces) * jnp.asarray(light)[..., None, :], axis=-1)
    floor = jnp.asarray(ambient)[..., None]
    brightness = floor + (1 - floor) * jnp.maximum(facing, 0)
    return interpolate(fragments, faces, brightness[..., None] * jnp.asarray(color))


@jax.jit
def overlay(
    image: Float[Array, "*b h w 3"],
    vertices: Float[Array, "*b vertices 3"],
    faces: Int[Array, "faces 3"],
    projection: Float[Array, "*b 3 4"],
    opacity: float = 1.0,
) -> Float[Array, "*b h w 3"]:
    """Draw a shaded mesh over an RGB image in [0, 1]."""
    fragments = rasterize(vertices, faces, projection, (image.shape[-3], image.shape[-2]))
    alpha = opacity * (fragments.face >= 0)[..., None]
    return alpha * shade(fragments, vertices, faces) + (1 - alpha) * image
