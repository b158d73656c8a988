"""Completes 3D labels: bodies for joints that have none, then their cameras and UVI maps."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from hmr_core.example import AnyArray, Example, pack_uvi
from hmr_core.losses import true_mesh
from smpl_jax import Body, cameras, fitting, joints, prior, raster, render

MAP_SIZE = 128
KEPT_ERROR = 0.05
"""Metres: the largest mean distance from the joints at which a fit is kept."""

_FEWEST_JOINTS = 12
# Datasets agree on where the limbs' joints are, but not on the hips, the spine or the head.
_AGREED = np.array([name in joints.LIMBS and "hip" not in name for name in joints.KEYPOINTS])


def with_fits(batch: Example, body: Body, pose_prior: prior.PosePrior) -> Example:
    """Fit a body to each example that has 3D joints and no body."""
    wanting = ~batch.has_body & (batch.has_keypoints_3d.sum(axis=-1) >= _FEWEST_JOINTS)
    if not wanting.any():
        return batch
    points = np.where(batch.has_keypoints_3d[..., None], batch.keypoints_3d, np.nan)
    target = fitting.on_named(
        body, joints.KEYPOINTS, points, np.where(_AGREED, 0.01, 0.04)[:, None]
    )
    with fitting.ONE_AT_A_TIME:
        fit = jax.device_get(fitting.fit(body, pose_prior, [target]))
    errors = np.ma.masked_invalid(fitting.distances(body, fit, target)).mean(axis=-1)
    good = wanting & (errors.filled(np.inf) < KEPT_ERROR)
    return batch._replace(
        pose=np.where(good[:, None, None], fit.pose, batch.pose),
        betas=np.where(good[:, None], fit.betas, batch.betas),
        has_body=batch.has_body | good,
    )


def with_maps(batch: Example, seen: Float[np.ndarray, "b 24 2"], body: Body) -> Example:
    """Give each body its keypoints, camera and UVI map.

    `seen` is where the 3D keypoints are in the crop, or NaN. A body that cannot be placed by them
    leaves only its keypoints.
    """
    if not batch.has_body.any():
        return batch
    mesh = jax.device_get(jax.jit(true_mesh)(batch, body))
    borrowed = np.asarray(batch.has_body & ~batch.has_keypoints_3d.any(axis=-1))
    points = np.where(borrowed[:, None, None], mesh.keypoints, batch.keypoints_3d)
    known = batch.has_keypoints_3d | borrowed[:, None]
    usable = known & np.isfinite(seen).all(axis=-1)
    placed = batch.has_body & (usable.sum(axis=-1) >= 4)

    # Measured from the body's root joint, as its camera and its mesh are.
    shares = (usable / np.maximum(usable.sum(axis=-1, keepdims=True), 1))[..., None]
    rooted = points + np.sum(shares * (mesh.keypoints - points), axis=1, keepdims=True)
    camera = cameras.align_weak_perspective(
        rooted, jnp.nan_to_num(seen), jnp.asarray(usable + 1e-9)
    )
    projection = np.zeros((len(seen), 3, 4), np.float32)
    for row in np.flatnonzero(placed):
        projection[row] = _pinhole(
            rooted[row, usable[row]], seen[row, usable[row]], not borrowed[row]
        )
    return batch._replace(
        keypoints_3d=points,
        has_keypoints_3d=known,
        pose=batch.pose * placed[:, None, None],
        betas=batch.betas * placed[:, None],
        camera=np.where(placed[:, None], camera, np.float32(0)),
        has_body=placed,
        uvi=np.asarray(uvi_maps(mesh.vertices, projection, body)) * placed[:, None, None, None],
        has_uvi=placed,
    )


@jax.jit
def uvi_maps(vertices: AnyArray, projection: AnyArray, body: Body) -> UInt8[Array, "b 128 128 3"]:
    """As `Example.uvi` holds them. The projection is to the map's pixels."""
    size = (MAP_SIZE, MAP_SIZE)
    fragments = raster.rasterize(vertices, body.faces, jnp.asarray(projection), size, cull=True)
    return pack_uvi(render.uvi_map(body, fragments))


def _pinhole(points: np.ndarray, seen: np.ndarray, is_exact: bool) -> Float[np.ndarray, "3 4"]:
    """The camera with these axes that sees the points there, so that none need be calibrated.

    It solves seen * (1 + k z) = s (x, y) + (a, b) z + (c, d). Labels that are not exact cannot
    show a, b and k, which are then held near zero.
    """
    depth, eye = points[:, 2:], np.broadcast_to(np.eye(2), (len(points), 2, 2))
    terms = np.dstack([points[:, :2], eye, eye * depth[..., None], -seen * depth]).reshape(-1, 6)
    ridge = np.diag([0, 0, 0, 1, 1, 1]) * (1e-7 if is_exact else 0.1)
    s, c, d, a, b, k = np.linalg.lstsq(terms.T @ terms + ridge, terms.T @ seen.ravel())[0]
    to_pixels = np.array([[1, 0, 1], [0, 1, 1], [0, 0, 2 / MAP_SIZE]]) * MAP_SIZE / 2
    return to_pixels @ np.array([[s, 0, a, c], [0, s, b, d], [0, 0, k, 1]])
