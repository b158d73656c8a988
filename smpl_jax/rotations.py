"""Conversions between rotation formats, with finite gradients at zero and at half a turn.

Quaternions are (w, x, y, z). Every function takes any leading batch axes.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from smpl_jax.precision import matmul

# Below this squared magnitude, series replace ratios whose float32 gradients cancel badly.
_SERIES_BELOW = 1e-2


def axis_angle_to_quaternion(axis_angle: Float[Array, "*b 3"]) -> Float[Array, "*b 4"]:
    """The unit quaternion of a rotation vector."""
    squared = jnp.sum(axis_angle**2, axis=-1, keepdims=True)
    small = squared < _SERIES_BELOW
    # The unused branch is differentiated too, so it must never see zero.
    angle = jnp.sqrt(jnp.where(small, 1.0, squared))
    real = jnp.where(small, 1 - squared / 8 + squared**2 / 384, jnp.cos(angle / 2))
    scale = jnp.where(small, 0.5 - squared / 48 + squared**2 / 3840, jnp.sin(angle / 2) / angle)
    return jnp.concatenate([real, scale * axis_angle], axis=-1)


def quaternion_to_axis_angle(quaternion: Float[Array, "*b 4"]) -> Float[Array, "*b 3"]:
    """The rotation vector of at most half a turn. The quaternion need not have unit length."""
    unit = _normalize(jnp.where(quaternion[..., :1] < 0, -quaternion, quaternion))
    real, vector = unit[..., :1], unit[..., 1:]
    squared = jnp.sum(vector**2, axis=-1, keepdims=True)
    small = squared < _SERIES_BELOW
    sine = jnp.sqrt(jnp.where(small, 1.0, squared))
    series = 1 + squared / 6 + 3 * squared**2 / 40 + 5 * squared**3 / 112
    return 2 * vector * jnp.where(small, series, jnp.arctan2(sine, real) / sine)


def quaternion_to_matrix(quaternion: Float[Array, "*b 4"]) -> Float[Array, "*b 3 3"]:
    """The rotation matrix. The quaternion need not have unit length."""
    w, x, y, z = jnp.moveaxis(quaternion, -1, 0)
    two = 2 / (w * w + x * x + y * y + z * z)
    return _stack_rows(
        [1 - two * (y * y + z * z), two * (x * y - w * z), two * (x * z + w * y)],
        [two * (x * y + w * z), 1 - two * (x * x + z * z), two * (y * z - w * x)],
        [two * (x * z - w * y), two * (y * z + w * x), 1 - two * (x * x + y * y)],
    )


def matrix_to_quaternion(matrix: Float[Array, "*b 3 3"]) -> Float[Array, "*b 4"]:
    """The unit quaternion with a non-negative real part."""
    # Every row of 4 q qᵀ is a multiple of q; the one with the largest diagonal is far from zero.
    outer = _quaternion_form(matrix) + jnp.eye(4, dtype=matrix.dtype)
    best = jnp.argmax(jnp.diagonal(outer, axis1=-2, axis2=-1), axis=-1)
    unit = _normalize(jnp.take_along_axis(outer, best[..., None, None], axis=-2)[..., 0, :])
    return jnp.where(unit[..., :1] < 0, -unit, unit)


def axis_angle_to_matrix(axis_angle: Float[Array, "*b 3"]) -> Float[Array, "*b 3 3"]:
    """The rotation matrix of a rotation vector."""
    return quaternion_to_matrix(axis_angle_to_quaternion(axis_angle))


def matrix_to_axis_angle(matrix: Float[Array, "*b 3 3"]) -> Float[Array, "*b 3"]:
    """The rotation vector of at most half a turn."""
    return quaternion_to_axis_angle(matrix_to_quaternion(matrix))


def six_d_to_matrix(six_d: Float[Array, "*b 6"]) -> Float[Array, "*b 3 3"]:
    """Gram-Schmidt on two interleaved columns, SPIN's order: identity is (1, 0, 0, 1, 0, 0)."""
    first, rough = _normalize(six_d[..., 0::2]), six_d[..., 1::2]
    second = _normalize(rough - first * jnp.sum(first * rough, axis=-1, keepdims=True))
    return jnp.stack([first, second, jnp.cross(first, second)], axis=-1)


def matrix_to_six_d(matrix: Float[Array, "*b 3 3"]) -> Float[Array, "*b 6"]:
    """The first two columns, interleaved."""
    return matrix[..., :2].reshape(*matrix.shape[:-2], 6)


@jax.custom_jvp
def nearest_rotation(matrix: Float[Array, "*b 3 3"]) -> Float[Array, "*b 3 3"]:
    """The rotation closest in the Frobenius norm; never a reflection."""
    _, vectors = jnp.linalg.eigh(_quaternion_form(matrix))
    return quaternion_to_matrix(vectors[..., -1])


@nearest_rotation.defjvp
def _nearest_rotation_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Differentiating the decomposition divides by zero at every exact rotation. Instead keep
    # S = RᵀM symmetric: with dR = R [w]ₓ, that is (tr(S) I - S) w = vee(RᵀdM - dMᵀR).
    (matrix,), (tangent,) = primals, tangents
    rotation = nearest_rotation(matrix)
    stretch, moved = matmul(rotation.mT, matrix), matmul(rotation.mT, tangent)
    trace = jnp.trace(stretch, axis1=-2, axis2=-1)[..., None, None]
    inverse = jnp.linalg.inv(trace * jnp.eye(3, dtype=matrix.dtype) - stretch)
    spin = matmul(inverse, _vee(moved - moved.mT)[..., None]).mT
    return rotation, jnp.cross(rotation, spin)


def _quaternion_form(matrix: Array) -> Array:
    """The symmetric K for which qᵀKq = tr(R(q)ᵀ matrix)."""
    trace = jnp.trace(matrix, axis1=-2, axis2=-1)[..., None]
    spin = _vee(matrix - matrix.mT)
    block = matrix + matrix.mT - trace[..., None] * jnp.eye(3, dtype=matrix.dtype)
    top = jnp.concatenate([trace, spin], axis=-1)[..., None, :]
    return jnp.concatenate([top, jnp.concatenate([spin[..., None], block], axis=-1)], axis=-2)


def _vee(skew: Array) -> Array:
    return jnp.stack([skew[..., 2, 1], skew[..., 0, 2], skew[..., 1, 0]], axis=-1)


def _normalize(vector: Array) -> Array:
    return vector * jax.lax.rsqrt(jnp.maximum(jnp.sum(vector**2, axis=-1, keepdims=True), 1e-20))


def _stack_rows(*rows: list[Array]) -> Array:
    return jnp.stack([jnp.stack(row, axis=-1) for row in rows], axis=-2)
