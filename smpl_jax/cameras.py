"""Weak-perspective and perspective cameras. Axes are x right, y down and z forward.

A crop spans [-1, 1]. Pixel coordinates start at the image's corner, so the first pixel's centre
is (0.5, 0.5). A weak-perspective camera is (scale, tx, ty).
"""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def weak_perspective(
    points: Float[Array, "*b n 3"], camera: Float[Array, "*b 3"]
) -> Float[Array, "*b n 2"]:
    """Crop coordinates: scale * (xy + t)."""
    return camera[..., None, :1] * (points[..., :2] + camera[..., None, 1:])


def align_weak_perspective(
    points: Float[Array, "*b n 3"], targets: Float[Array, "*b n 2"], weights: Float[Array, "*b n"]
) -> Float[Array, "*b 3"]:
    """The camera that gives the points the weighted centre and spread of their targets."""
    share = (weights / weights.sum(axis=-1, keepdims=True))[..., None]
    both = jnp.stack([points[..., :2], targets])
    centres = jnp.sum(share * both, axis=-2)
    spreads = jnp.sum(share * (both - centres[..., None, :]) ** 2, axis=(-1, -2)) + 1e-8
    scale = jnp.sqrt(spreads[1] / spreads[0])[..., None]
    return jnp.concatenate([scale, centres[1] / scale - centres[0]], axis=-1)


def perspective(
    points: Float[Array, "*b n 3"],
    focal_length: Float[ArrayLike, "*b"],
    principal_point: Float[ArrayLike, "*b 2"],
) -> Float[Array, "*b n 2"]:
    """Pixel coordinates under a pinhole camera at the origin."""
    return project(points, perspective_matrix(focal_length, principal_point))


def perspective_matrix(
    focal_length: Float[ArrayLike, "*b"], principal_point: Float[ArrayLike, "*b 2"]
) -> Float[Array, "*b 3 4"]:
    """The projection to pixels of a pinhole camera at the origin."""
    x, y = jnp.moveaxis(jnp.asarray(principal_point), -1, 0)
    return _matrix(focal_length, 0, x, 0, 0, focal_length, y, 0, 0, 0, 1, 0)


def crop_matrix(
    camera: Float[Array, "*b 3"], size: int, inverse_distance: Float[ArrayLike, "*b"] = 0.0
) -> Float[Array, "*b 3 4"]:
    """The projection to the pixels of a square crop.

    With `inverse_distance` zero it is the weak-perspective camera. Otherwise it is a pinhole
    that far from the origin, looking at it, which agrees with that camera on the plane z = 0.
    """
    scale, tx, ty = jnp.moveaxis(camera, -1, 0)
    zoom = scale * size / 2
    x, y = zoom * tx + size / 2, zoom * ty + size / 2
    near = inverse_distance
    return _matrix(zoom, 0, x * near, x, 0, zoom, y * near, y, 0, 0, near, 1)


def homogeneous(
    points: Float[Array, "*b n 3"], matrix: Float[Array, "*b 3 4"]
) -> Float[Array, "*b n 3"]:
    """(x w, y w, w) under a projection matrix; w is positive in front of the camera."""
    x, y, z = (points[..., k, None] * matrix[..., None, :, k] for k in range(3))
    return x + y + z + matrix[..., None, :, 3]


def project(
    points: Float[Array, "*b n 3"], matrix: Float[Array, "*b 3 4"]
) -> Float[Array, "*b n 2"]:
    """Pixel coordinates under a projection matrix."""
    projected = homogeneous(points, matrix)
    return projected[..., :2] / projected[..., 2:]


def _matrix(*entries: ArrayLike) -> Array:
    flat = jnp.stack(jnp.broadcast_arrays(*entries), axis=-1).astype(float)
    return flat.reshape(*flat.shape[:-1], 3, 4)
