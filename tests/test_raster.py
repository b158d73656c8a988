import chex
import jax.numpy as jnp
import numpy as np
import pytest

import smpl_jax
from smpl_jax import cameras, raster, render

UPRIGHT = np.array([1, -1, -1], np.float32)


def cast_rays(vertices, faces, focal, size):
    """Möller and Trumbore's ray test in float64, from a pinhole, one triangle at a time."""
    y, x = np.mgrid[: size[0], : size[1]] + 0.5
    rays = np.dstack([(x - size[1] / 2) / focal, (y - size[0] / 2) / focal, np.ones(size)])
    nearest, winner, weights = np.full(size, np.inf), np.full(size, -1), np.zeros((*size, 3))
    for face, (a, b, c) in enumerate(np.asarray(vertices, float)[faces]):
        across, up = np.cross(c - a, b - a), np.cross(-a, b - a)
        determinant = rays @ across
        u, v = rays @ np.cross(c - a, -a) / determinant, rays @ up / determinant
        depth = (c - a) @ up / determinant
        hit = (u >= 0) & (v >= 0) & (u + v <= 1) & (depth > 0) & (depth < nearest)
        nearest[hit], winner[hit] = depth[hit], face
        weights[hit] = np.stack([1 - u[hit] - v[hit], u[hit], v[hit]], axis=-1)
    return winner, weights, nearest


def assert_matches_rays(vertices, faces, focal, size, rasterize=raster.rasterize):
    projection = cameras.perspective_matrix(focal, np.array(size[::-1]) / 2)
    actual = rasterize(jnp.array(vertices), faces, projection, size)
    face, weights, depth = cast_rays(vertices, np.asarray(faces), focal, size)
    assert (face >= 0).mean() > 0.05
    np.testing.assert_array_equal(actual.face >= 0, face >= 0)
    np.testing.assert_allclose(actual.depth, depth, atol=2e-4)
    same = np.asarray(actual.face) == face  # A ray exactly on an edge may go to either side.
    assert same.mean() > 0.998
    np.testing.assert_allclose(np.asarray(actual.barycentric)[same], weights[same], atol=2e-3)


class RasterTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_large_crossing_triangles_some_behind_the_camera(self):
        vertices = np.random.default_rng(0).normal([0, 0, 1.5], 1, (90, 3))
        assert (vertices[:, 2] < 0).any()
        rasterize = self.variant(raster.rasterize, static_argnums=3)
        assert_matches_rays(vertices, np.arange(90).reshape(30, 3), 80, (90, 130), rasterize)


@pytest.mark.parametrize(
    "offset", [(0.01, -0.1, 3), (0.01, 0.58, 0.32), (0.3, 0.36, 0.11)], ids=["whole", "face", "arm"]
)
def test_the_body_matches_ray_casting_at_any_distance(body, offset):
    assert_matches_rays(body.template * UPRIGHT + np.array(offset), body.faces, 70, (48, 40))


def test_culling_changes_nothing_of_a_closed_body_and_drops_what_faces_away(body):
    projection = cameras.crop_matrix(jnp.array([1.0, 0, 0]), 96, inverse_distance=0.3)
    vertices = body.template * UPRIGHT
    both, front = (raster.rasterize(vertices, body.faces, projection, (96, 96), c) for c in (0, 1))
    assert np.mean(both.face == front.face) > 0.999
    back = raster.rasterize(vertices, body.faces[:, ::-1], projection, (96, 96), cull=True)
    assert np.mean((back.depth > front.depth)[front.face >= 0]) > 0.99


def test_triangles_too_large_for_one_pass_keep_their_order_in_depth():
    sheet = np.array([[-9.0, -9, 1], [9, -9, 1], [0, 9, 1]])
    vertices = np.vstack([sheet * [1, 1, depth] for depth in (2, 1, 3)])
    faces = np.pad(np.arange(9).reshape(3, 3), ((0, 100_000), (0, 0)))
    projection = cameras.crop_matrix(jnp.array([1.0, 0, 0]), 256)
    faces[3:] = len(vertices)
    fragments = raster.rasterize(np.vstack([vertices, [99, 99, 1]]), faces, projection, (256, 256))
    assert (fragments.face == 1).all()


def test_edges_through_pixel_centres_leave_no_crack():
    y, x = np.mgrid[-1:22, -1:22] * 3 + 0.5
    depth = np.random.default_rng(0).uniform(1, 3, x.shape)
    vertices = np.dstack([x * depth / 7, y * depth / 7, depth]).reshape(-1, 3)
    corner = np.arange(23 * 23).reshape(23, 23)[:-1, :-1].reshape(-1, 1)
    faces = np.concatenate([corner + np.array([0, 1, 24]), corner + np.array([0, 24, 23])])
    projection = cameras.perspective_matrix(7, np.zeros(2))
    assert (raster.rasterize(vertices, faces, projection, (60, 60)).face >= 0).all()


def test_one_triangle_can_fill_a_megapixel_beside_degenerate_ones():
    vertices = jnp.array([[-9.0, -9, 1], [9, -9, 1], [0, 9, 1], [0, 0, 0], [np.nan, 0, 0]])
    faces = np.array([[3, 3, 3], [0, 1, 2], [0, 3, 3], [0, 1, 4]])
    projection = cameras.crop_matrix(jnp.array([1.0, 0, 0]), 1024)
    assert (raster.rasterize(vertices, faces, projection, (1024, 1024)).face == 1).all()


def test_batch_axes_broadcast_and_a_mesh_out_of_view_draws_nothing(body):
    projection = cameras.crop_matrix(jnp.array([[[1.0, 0, 0], [1, 9, 0], [7, 0, 0]]]), 32)
    batch = raster.rasterize(body.template, body.faces, projection, (32, 32))
    assert batch.face.shape == (1, 3, 32, 32)
    assert (batch.face[0, 1] == -1).all()
    for index in (0, 2):
        single = raster.rasterize(body.template, body.faces, projection[0, index], (32, 32))
        np.testing.assert_array_equal(batch.face[0, index], single.face)


def test_uvi_map_shows_the_front_with_the_left_hand_on_the_right(body):
    projection = cameras.crop_matrix(jnp.array([1.0, 0, 0]), 96)
    fragments = raster.rasterize(body.template * UPRIGHT, body.faces, projection, (96, 96))
    uvi = np.asarray(render.uvi_map(body, fragments))
    assert smpl_jax.parts.NAMES[int(uvi[42, 48, 2])] == "torso_front"
    assert np.nonzero(uvi[..., 2] == 4)[1].min() > 72
    assert not uvi[fragments.face < 0].any()


def test_overlay_lights_the_body_and_leaves_the_rest(body):
    image, projection = (
        jnp.full((64, 64, 3), 0.123),
        cameras.crop_matrix(jnp.array([1.0, 0, 0]), 64),
    )
    drawn = render.overlay(image, body.template * UPRIGHT, body.faces, projection)
    np.testing.assert_array_equal(drawn[:5], image[:5])
    assert drawn[28, 32, 2] > 0.7
