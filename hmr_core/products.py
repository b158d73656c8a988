"""Matrix products and convolutions, with their gradients spelt as XLA runs them fastest."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def product(dtype: Any, left: Array, right: Array, transposed: bool = False) -> Array:
    """`left @ right` or `left @ right.mT` in float32, from operands first rounded to `dtype`.

    With bfloat16 that doubles the speed on a recent CPU. Left to itself, JAX would multiply the
    float32 cotangents in float32.
    """
    # On a CPU, XLA widens an operand that it sees transposed, and has only slow kernels for a
    # product into which it later folds a transpose. The barriers hide both from it.
    operands = jax.lax.optimization_barrier((left.astype(dtype), right.astype(dtype)))
    subscripts = "...mk,...nk->...mn" if transposed else "...mk,...kn->...mn"
    result = jnp.einsum(subscripts, *operands, preferred_element_type=jnp.float32)
    return jax.lax.optimization_barrier(result)


def _product_forward(dtype: Any, left: Array, right: Array, transposed: bool) -> Any:
    operands = (left.astype(dtype), right.astype(dtype))
    return product(dtype, *operands, transposed), operands


def _product_backward(dtype: Any, transposed: bool, operands: Any, cotangent: Array) -> Any:
    left, right = operands
    first, second = (cotangent, left) if transposed else (left, cotangent)
    by_left = product(dtype, cotangent, right, not transposed)
    if first.ndim == 2 and first.shape[1] > second.shape[1] and len(first) > first.shape[1]:
        return by_left, product(dtype, second.T, first).T  # Less to transpose.
    return by_left, product(dtype, first.mT, second)


product.defvjp(_product_forward, _product_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(x: Float[Array, "b h w in"], kernel: Float[Array, "k k in out"], stride: int) -> Array:
    """XLA's convolution, with PyTorch's padding: "SAME" is lopsided at stride 2."""
    return _convolve(x, kernel, [(len(kernel) // 2,) * 2] * 2, (stride,) * 2)


def _convolve(x: Array, kernel: Array, padding: Any, strides: Any = (1, 1), **more: Any) -> Array:
    # Inside a loop, XLA has a fast CPU kernel for this one layout only. The barriers keep it.
    x, kernel = jax.lax.optimization_barrier((x, kernel))
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.optimization_barrier(
        jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout, **more)
    )


def _convolve_backward(stride: int, operands: Any, cotangent: Array) -> Any:
    (x, kernel), cotangent = jax.lax.optimization_barrier((operands, cotangent))
    half, spread = len(kernel) // 2, (stride,) * 2
    unused = [(side - 1) % stride for side in x.shape[1:3]]
    turned = kernel[::-1, ::-1].swapaxes(2, 3)
    if stride == 1 and 2 * kernel.shape[3] < kernel.shape[2]:
        return _narrowing_backward(x, turned, cotangent)
    if stride == 2 and half % 2:
        by_x = _upsampling(cotangent, turned)[:, : x.shape[1], : x.shape[2]]
    else:
        by_x = _convolve(cotangent, turned, [(half, half + n) for n in unused], lhs_dilation=spread)
    by_kernel = _convolve(
        x.swapaxes(0, 3),
        cotangent.transpose(1, 2, 0, 3),
        [(half, half - n) for n in unused],
        rhs_dilation=spread,
    )
    return by_x, by_kernel.transpose(1, 2, 0, 3)


def _upsampling(x: Array, kernel: Array) -> Array:
    """A transposed convolution of stride 2, by phases. XLA would multiply three zeros in four."""
    (count, height, width, inputs), side = x.shape, len(kernel) // 2 + 1
    phases = jnp.pad(kernel, [(0, 1)] * 2 + [(0, 0)] * 2).reshape(side, 2, side, 2, inputs, -1)
    phases = phases[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(side, side, inputs, -1)
    y = _convolve(x, phases, [(side // 2 - 1, side // 2)] * 2)
    y = y.reshape(count, height, width, 2, -1).swapaxes(2, 3)
    return y.reshape(count, 2 * height, 2 * width, -1)


def _narrowing_backward(x: Array, turned: Array, cotangent: Array) -> tuple[Array, Array]:
    """With few outputs, the cotangent's patches are cheap, and both gradients are products."""
    wide, rows = (jax.lax.collapse(a, 0, 3) for a in (patches(cotangent, len(turned)), x))
    by_x = product(x.dtype, wide, jax.lax.collapse(turned, 0, 3))
    by_turned = (rows.T @ wide).T.reshape(turned.shape)
    return by_x.reshape(x.shape).astype(x.dtype), by_turned[::-1, ::-1].swapaxes(2, 3)


convolve.defvjp(
    lambda x, kernel, stride: (convolve(x, kernel, stride), (x, kernel)), _convolve_backward
)


def patches(x: Float[Array, "b h w c"], size: int, stride: int = 1) -> Array:
    """Each window's values side by side, which makes a convolution one matrix product."""
    rows = taps(x, 1, size, stride)
    return jnp.concatenate([tap for row in rows for tap in taps(row, 2, size, stride)], axis=-1)


def taps(x: Array, axis: int, size: int, stride: int) -> list[Array]:
    """What each position of a sliding window sees along one axis, with zeros outside."""
    padded = jnp.pad(x, [(size // 2 * (own == axis),) * 2 for own in range(x.ndim)])
    return [jax.lax.slice_in_dim(padded, k, k + x.shape[axis], stride, axis) for k in range(size)]
