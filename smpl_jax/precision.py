"""Products that stay in full float32 on every device."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def einsum(subscripts: str, *operands: ArrayLike) -> Array:
    """`jnp.einsum` without TF32 or bfloat16 passes, which cost millimetres on a body."""
    return jnp.einsum(subscripts, *operands, precision=jax.lax.Precision.HIGHEST)


def matmul(left: ArrayLike, right: ArrayLike) -> Array:
    """`jnp.matmul` at the same precision."""
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)
