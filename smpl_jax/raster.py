"""An exact z-buffer rasteriser in JAX.

Each triangle owes one test to every pixel in its bounding box. A loop works those tests off in
fixed-size chunks until none is left, so time follows the area drawn and no triangle is too
large. Tests use homogeneous coordinates, which need no clipping at the camera's plane.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from smpl_jax.cameras import homogeneous

_CHUNK = 8192


class Fragments(NamedTuple):
    """What each pixel's centre sees. The background has face -1, zero weights and depth inf."""

    face: Int[Array, "*b h w"]
    barycentric: Float[Array, "*b h w 3"]
    depth: Float[Array, "*b h w"]


@functools.partial(jax.jit, static_argnames="size")
def rasterize(
    vertices: Float[Array, "*b vertices 3"],
    faces: Int[Array, "faces 3"],
    projection: Float[Array, "*b 3 4"],
    size: tuple[int, int],
) -> Fragments:
    """Find the nearest triangle at each pixel of a (height, width) image. Not differentiable.

    Vertices are in camera axes, and `projection` comes from `smpl_jax.cameras`. Both sides of a
    triangle are drawn, and the barycentric weights are perspective-correct.
    """
    screen = homogeneous(vertices, projection)
    depth = jnp.broadcast_to(vertices[..., 2:], (*screen.shape[:-1], 1))
    points = jax.lax.stop_gradient(jnp.concatenate([screen, depth], axis=-1))
    draw = functools.partial(_rasterize_mesh, faces=jnp.asarray(faces), size=size)
    return Fragments(*jnp.vectorize(draw, signature="(v,4)->(h,w),(h,w,3),(h,w)")(points))


def interpolate(
    fragments: Fragments, faces: Int[Array, "faces 3"], values: Float[Array, "*b vertices c"]
) -> Float[Array, "*b h w c"]:
    """Blend per-vertex values at each pixel; zero on the background."""

    def blend(face: Array, barycentric: Array, values: Array) -> Array:
        return jnp.sum(values[jnp.asarray(faces)[face]] * barycentric[..., None], axis=-2)

    signature = "(h,w),(h,w,3),(v,c)->(h,w,c)"
    return jnp.vectorize(blend, signature=signature)(fragments.face, fragments.barycentric, values)


def _rasterize_mesh(
    points: Float[Array, "vertices 4"], faces: Int[Array, "faces 3"], size: tuple[int, int]
) -> tuple[Array, Array, Array]:
    height, width = size
    corners = points[faces]
    first, extent = _pixel_boxes(corners, size)
    chunk = min(_CHUNK, (2**31 - 1) // len(faces))  # Keeps the running sum within int32.

    def test_chunk(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        owed, nearest, winner = state
        capped = jnp.minimum(owed, chunk)
        ends = jnp.cumsum(capped)
        starts, slot = ends - capped, jnp.arange(chunk)
        face = jnp.cumsum(jnp.zeros(chunk, int).at[ends].add(1, mode="drop"))
        face = jnp.minimum(face, len(faces) - 1)
        # One gather fetches everything that a test needs to know about its box.
        box = jnp.column_stack([first, jnp.maximum(extent[:, 0], 1), owed - 1 + starts])[face]
        row, column = jnp.divmod(box[:, 3] - slot, box[:, 2])
        x, y = box[:, 0] + column, box[:, 1] + row
        hit, _, depth = _intersect(corners[face], x, y)
        pixel = jnp.where(hit & (slot < ends[-1]), y * width + x, height * width)

        nearest = nearest.at[pixel].min(depth)
        winner = winner.at[jnp.where(depth <= nearest[pixel], pixel, height * width)].max(face)
        return owed - jnp.clip(chunk - starts, 0, capped), nearest, winner

    # Faces are tested in order, so a later chunk's winner always has the larger index. The extra
    # cell at the end absorbs the misses.
    cells = height * width + 1
    start = (extent.prod(axis=-1), jnp.full(cells, jnp.inf, points.dtype), jnp.full(cells, -1))
    _, nearest, winner = jax.lax.while_loop(lambda state: state[0].any(), test_chunk, start)

    face = winner[:-1].reshape(size)
    _, weights, _ = _intersect(corners[face], jnp.arange(width), jnp.arange(height)[:, None])
    return face, jnp.where(face[..., None] >= 0, weights, 0), nearest[:-1].reshape(size)


def _pixel_boxes(
    corners: Float[Array, "faces 3 4"], size: tuple[int, int]
) -> tuple[Int[Array, "faces 2"], Int[Array, "faces 2"]]:
    """The first pixel (x, y) and the number of pixels that each triangle might cover."""
    limit = jnp.array(size[::-1])
    each = [corners[:, k] for k in range(3)]
    a, b, c = (corner[:, :2] / corner[:, 2:3] - 0.5 for corner in each)
    front_a, front_b, front_c = (corner[:, 2:3] > 0 for corner in each)
    # A triangle that passes the camera's plane can reach any pixel.
    bounded = front_a & front_b & front_c
    low = jnp.where(bounded, jnp.ceil(jnp.minimum(jnp.minimum(a, b), c) - 1e-3), 0)
    high = jnp.where(bounded, jnp.floor(jnp.maximum(jnp.maximum(a, b), c) + 1e-3) + 1, limit)
    first, end = (jnp.clip(edge, 0, limit).astype(int) for edge in (low, high))
    return first, jnp.where(front_a | front_b | front_c, jnp.maximum(end - first, 0), 0)


def _intersect(
    corners: Float[Array, "*n 3 4"], x: Int[Array, "*n"], y: Int[Array, "*n"]
) -> tuple[Bool[Array, "*n"], Float[Array, "*n 3"], Float[Array, "*n"]]:
    """Whether each pixel's ray meets its triangle, with the barycentric weights and depth."""
    dx = [corners[..., k, 0] - (x + 0.5) * corners[..., k, 2] for k in range(3)]
    dy = [corners[..., k, 1] - (y + 0.5) * corners[..., k, 2] for k in range(3)]
    products = [(dx[i] * dy[j], dx[j] * dy[i]) for i, j in ((1, 2), (2, 0), (0, 1))]
    total = sum(left - right for left, right in products)
    weights = [(left - right) / total for left, right in products]
    w, depth = (sum(weights[k] * corners[..., k, axis] for k in range(3)) for axis in (2, 3))
    hit = (w > 0) & jnp.isfinite(depth)
    for weight, (left, _) in zip(weights, products, strict=True):
        # Fused multiply-adds round an edge differently from its two sides; the slack closes
        # that crack, and is capped so that a sliver cannot claim pixels outside itself.
        hit &= weight >= -jnp.minimum(1e-6 * jnp.abs(left / total), 1e-3)
    return hit, jnp.stack(weights, axis=-1), jnp.asarray(depth)
