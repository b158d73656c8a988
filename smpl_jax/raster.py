"""An exact z-buffer rasteriser in JAX.

Each triangle owes one test to every pixel in its bounding box. A loop works those tests off in
fixed-size chunks until none is left, so time follows the area drawn and no triangle is too
large. Tests use homogeneous coordinates, which need no clipping at the camera's plane.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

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


class _Buffers(NamedTuple):
    """Faces are tested in order, so a later chunk's winner always has the larger index."""

    nearest: Float[Array, " pixels"]
    winner: Int[Array, " pixels"]


@functools.partial(jax.jit, static_argnames=("size", "cull"))
def rasterize(
    vertices: Float[Array, "*b vertices 3"],
    faces: Int[Array, "faces 3"],
    projection: Float[Array, "*b 3 4"],
    size: tuple[int, int],
    cull: bool = False,
) -> Fragments:
    """Find the nearest triangle at each pixel of a (height, width) image. Not differentiable.

    Vertices are in camera axes, and `projection` comes from `smpl_jax.cameras`. The barycentric
    weights are perspective-correct. With `cull`, triangles that face away are left out: they are
    half the work, and a closed surface hides them.
    """
    screen = homogeneous(vertices, projection)
    depth = jnp.broadcast_to(vertices[..., 2:], (*screen.shape[:-1], 1))
    points = jax.lax.stop_gradient(jnp.concatenate([screen, depth], axis=-1))
    draw: Callable[..., Any] = functools.partial(_rasterize_mesh, size=size, cull=cull)
    if jax.default_backend() == "cpu":
        draw = _in_two_queues(draw)
    signature = "(v,4),(f,3)->(h,w),(h,w,3),(h,w)"
    return Fragments(*jnp.vectorize(draw, signature=signature)(points, faces))


def interpolate(
    fragments: Fragments, faces: Int[Array, "faces 3"], values: Float[Array, "*b vertices c"]
) -> Float[Array, "*b h w c"]:
    """Blend per-vertex values at each pixel; zero on the background."""
    return blend(fragments, values[..., jnp.asarray(faces), :])


def blend(fragments: Fragments, values: Float[Array, "*b faces 3 c"]) -> Float[Array, "*b h w c"]:
    """`interpolate` for values that belong to each face's own corners."""

    def one(face: Array, barycentric: Array, values: Array) -> Array:
        # Written out, it fuses into one pass. A sum over an axis of three is ten times slower.
        a, b, c = (_rows(values[:, k], face) * barycentric[..., k, None] for k in range(3))
        return a + b + c

    signature = "(h,w),(h,w,3),(f,3,c)->(h,w,c)"
    return jnp.vectorize(one, signature=signature)(fragments.face, fragments.barycentric, values)


def _in_two_queues(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under `vmap`, two loops side by side. A mesh fits in a core's cache; a batch does not."""
    queued = jax.custom_batching.sequential_vmap(function)
    both = jax.custom_batching.custom_vmap(function)

    @both.def_vmap
    def _(count: int, mapped: list[bool], *arguments: Array) -> Any:
        each = jax.vmap(queued, [0 if is_mapped else None for is_mapped in mapped])
        halves = [
            each(*(x[rows] if m else x for x, m in zip(arguments, mapped, strict=True)))
            for rows in (slice(count // 2), slice(count // 2, None))
        ]
        results = jax.tree.map(lambda *x: jnp.concatenate(x), *halves)
        return results, jax.tree.map(lambda _: True, results)

    return both


def _rasterize_mesh(
    points: Float[Array, "vertices 4"],
    faces: Int[Array, "faces 3"],
    size: tuple[int, int],
    cull: bool,
) -> tuple[Array, Array, Array]:
    height, width = size
    corners = [_rows(points, corner) for corner in faces.T]
    (left, columns), (top, rows) = (_pixel_span(corners, *x) for x in enumerate(size[::-1]))
    most = (2**31 - 1 - _CHUNK) // len(faces)  # Keeps the running sum within int32.

    def intersect(face: Array, x: Array, y: Array) -> tuple[Array, Array, Array]:
        return _intersect([_rows(corner, face) for corner in corners], x, y)

    def test_faces(state: tuple[Array, _Buffers]) -> tuple[Array, _Buffers]:
        """All of them, or up to the first that owes more than `most`."""
        owed, buffers = state
        capped = jnp.minimum(owed, most)
        ends = jnp.cumsum(capped)
        starts, total = ends - capped, jnp.where(owed > most, ends, ends[-1]).min()
        last, spans = owed - 1 + starts, jnp.maximum(columns, 1)

        def test_chunk(number: Array, buffers: _Buffers) -> _Buffers:
            slot = number * _CHUNK + jnp.arange(_CHUNK)
            ended = jnp.maximum(ends - number * _CHUNK, 0)
            face = jnp.cumsum(jnp.zeros(_CHUNK, int).at[ended].add(1, mode="drop"))
            place, span = _rows(last, face) - slot, _rows(spans, face)
            row = jax.lax.div(place, span)
            x, y = _rows(left, face) + place - row * span, _rows(top, face) + row
            hit, _, depth = intersect(face, x, y)
            pixel = jnp.where(hit & (slot < total), y * width + x, height * width)
            nearest = buffers.nearest.at[pixel].min(depth)
            winning = jnp.where(depth <= _rows(nearest, pixel), face, -1)
            return _Buffers(nearest, buffers.winner.at[pixel].max(winning))

        buffers = jax.lax.fori_loop(0, -(-total // _CHUNK), test_chunk, buffers)
        return owed - jnp.clip(total - starts, 0, capped), buffers

    cells = height * width + 1  # The extra one absorbs the misses.
    blank = _Buffers(jnp.full(cells, jnp.inf, points.dtype), jnp.full(cells, -1))
    start = jnp.where(_is_drawn(corners, cull), rows * columns, 0), blank
    _, (nearest, winner) = jax.lax.while_loop(lambda state: state[0].any(), test_faces, start)

    face = winner[:-1].reshape(size)
    _, weights, _ = intersect(face, jnp.arange(width), jnp.arange(height)[:, None])
    return face, jnp.where(face[..., None] >= 0, weights, 0), nearest[:-1].reshape(size)


def _rows(table: Array, index: Array) -> Array:
    return jnp.take(table, index, axis=0, mode="clip")


def _pixel_span(
    corners: list[Float[Array, "faces 4"]], axis: int, limit: int
) -> tuple[Int[Array, " faces"], Int[Array, " faces"]]:
    """The first pixel along that axis that each triangle might cover, and how many."""
    a, b, c = (corner[:, axis] / corner[:, 2] - 0.5 for corner in corners)
    # A triangle that passes the camera's plane can reach any pixel.
    bounded = functools.reduce(jnp.minimum, (corner[:, 2] for corner in corners)) > 0
    low = jnp.where(bounded, jnp.ceil(jnp.minimum(jnp.minimum(a, b), c) - 1e-3), 0)
    high = jnp.where(bounded, jnp.floor(jnp.maximum(jnp.maximum(a, b), c) + 1e-3) + 1, limit)
    first, end = (jnp.clip(edge, 0, limit).astype(int) for edge in (low, high))
    return first, jnp.maximum(end - first, 0)


def _is_drawn(corners: list[Float[Array, "faces 4"]], cull: bool) -> Bool[Array, " faces"]:
    a, b, c = (corner[:, :3].T for corner in corners)
    in_front = (a[2] > 0) | (b[2] > 0) | (c[2] > 0)
    u, v = b - a, c - a
    volume = sum(
        a[i] * (u[j] * v[k] - u[k] * v[j]) for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1))
    )
    return in_front & (volume < 0) if cull else in_front


def _intersect(
    corners: list[Float[Array, "*n 4"]], x: Int[Array, "*n"], y: Int[Array, "*n"]
) -> tuple[Bool[Array, "*n"], Float[Array, "*n 3"], Float[Array, "*n"]]:
    """Whether each pixel's ray meets its triangle, with the barycentric weights and depth."""
    dx = [corners[k][..., 0] - (x + 0.5) * corners[k][..., 2] for k in range(3)]
    dy = [corners[k][..., 1] - (y + 0.5) * corners[k][..., 2] for k in range(3)]
    products = [(dx[i] * dy[j], dx[j] * dy[i]) for i, j in ((1, 2), (2, 0), (0, 1))]
    total = sum(left - right for left, right in products)
    weights = [(left - right) / total for left, right in products]
    w, depth = (sum(weights[k] * corners[k][..., axis] for k in range(3)) for axis in (2, 3))
    hit = (w > 0) & jnp.isfinite(depth)
    for weight, (left, _) in zip(weights, products, strict=True):
        # Fused multiply-adds round an edge differently from its two sides; the slack closes
        # that crack, and is capped so that a sliver cannot claim pixels outside itself.
        hit &= weight >= -jnp.minimum(1e-6 * jnp.abs(left / total), 1e-3)
    return hit, jnp.stack(weights, axis=-1), jnp.asarray(depth)
