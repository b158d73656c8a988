"""Products that stay in full float32 on every device."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def einsum(subscripts: str, *operands: ArrayLike) -> Array:
    """`jnp.einsum` without TF32 or bfloat16 passes, which cost millimetres on a body."""
    return jnp.einsum(subscripts, *operands, precision=jax.lax.Precision.HIGHEST)


def compose(left: Array, right: Array) -> Array:
    """Product of small matrices, written so that XLA fuses it instead of calling a GEMM."""
    terms = [left[..., :, k, None] * right[..., None, k, :] for k in range(left.shape[-1])]
    return sum(terms[1:], terms[0])
