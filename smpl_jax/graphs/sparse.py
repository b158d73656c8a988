"""A sparse matrix whose product and whose gradient both only gather. Scattering is slow."""

import dataclasses
import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Bool, Float, Int

from smpl_jax.errors import InputError

_NARROW = 32  # With fewer channels, it pays to gather the whole batch's at once.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sparse:
    """Each row's entries in a fixed number of slots. `matrix @ x` takes any leading axes on x.

    Attributes:
        columns: The column of each slot.
        values: May have batch axes, and are differentiable. Unused slots hold zero.
        used: Whether a slot holds an entry.
        slots_by_column: Each column's entries as places in the flattened slots, padded with -1.
    """

    columns: Int[Array, "rows slots"]
    values: Float[Array, "*b rows slots"]
    used: Bool[Array, "rows slots"]
    slots_by_column: Int[Array, "columns most"]

    @classmethod
    def of(cls, matrix: Any) -> "Sparse":
        """From a SciPy sparse matrix or a NumPy array."""
        matrix = scipy.sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        used = _leading(np.diff(matrix.indptr))
        columns, values = np.zeros(used.shape, np.int32), np.zeros(used.shape, np.float32)
        columns[used], values[used] = matrix.indices, matrix.data

        filled = _leading(np.bincount(matrix.indices, minlength=matrix.shape[1]))
        by_column = np.full(filled.shape, -1, np.int32)
        by_column[filled] = np.flatnonzero(used)[np.argsort(matrix.indices, kind="stable")]
        return cls(*jax.device_put((columns, values, used, by_column)))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self.columns), len(self.slots_by_column)

    def with_values(self, values: Float[Array, "*b rows slots"]) -> "Sparse":
        """The same entries with other values, such as attention's."""
        return dataclasses.replace(self, values=jnp.where(self.used, values, 0))

    def dense(self) -> Float[Array, "*b rows columns"]:
        """Every entry, zeros included."""
        blank = jnp.zeros((*self.values.shape[:-2], *self.shape), self.values.dtype)
        return blank.at[..., np.arange(self.shape[0])[:, None], self.columns].add(self.values)

    def __matmul__(self, x: Float[Array, "*b columns c"]) -> Float[Array, "*b rows c"]:
        if x.shape[-2:-1] != self.shape[1:]:
            raise InputError(f"x has shape {x.shape}; reshape it to (..., {self.shape[1]}, c).")
        if self.values.ndim == 2 < x.ndim and x.shape[-1] < _NARROW:
            rows = jnp.moveaxis(x, -2, 0)
            product = self @ rows.reshape(len(rows), -1)
            return jnp.moveaxis(product.reshape(-1, *rows.shape[1:]), 0, -2)
        # Broadcasting out here leaves the sums that undo it to JAX.
        batch = jnp.broadcast_shapes(self.values.shape[:-2], x.shape[:-2])
        values = self.values.astype(x.dtype)
        if values.ndim > 2:
            values = jnp.broadcast_to(values, (*batch, *self.columns.shape))
        x = jnp.broadcast_to(x, (*batch, *x.shape[-2:]))
        return _product(values, x, self.columns, self.slots_by_column)


def _leading(counts: np.ndarray) -> Bool[np.ndarray, "rows most"]:
    return np.arange(counts.max(initial=1)) < counts[:, None]


def _gathered(x: Array, columns: Array) -> list[Array]:
    # As rows of one table. Gathering under batch axes would have XLA transpose them to the end.
    table = x.reshape(-1, x.shape[-1])
    firsts = np.arange(0, len(table), x.shape[-2])[:, None]
    slots = (jnp.take(table, (firsts + slot).ravel(), axis=0, mode="clip") for slot in columns.T)
    return [rows.reshape(*x.shape[:-2], len(columns), -1) for rows in slots]


def _weighted_sum(values: Array, x: Array, columns: Array) -> Array:
    # Written slot by slot, XLA fuses it into one pass that stores no gathered copy.
    terms = (values[..., slot, None] * rows for slot, rows in enumerate(_gathered(x, columns)))
    return functools.reduce(operator.add, terms)


@jax.custom_vjp
def _product(values: Array, x: Array, columns: Array, slots_by_column: Array) -> Array:
    return _weighted_sum(values, x, columns)


def _forward(values: Array, x: Array, columns: Array, slots_by_column: Array) -> Any:
    return _weighted_sum(values, x, columns), (values, x, columns, slots_by_column)


def _backward(saved: Any, cotangent: Array) -> Any:
    values, x, columns, slots = saved
    transposed = jnp.where(slots >= 0, jax.lax.collapse(values, -2)[..., slots], 0)
    by_x = _weighted_sum(transposed, cotangent, jnp.maximum(slots, 0) // columns.shape[1])
    by_value = jnp.stack([jnp.sum(cotangent * rows, -1) for rows in _gathered(x, columns)], -1)
    return by_value.reshape(-1, *values.shape).sum(axis=0), by_x, None, None


_product.defvjp(_forward, _backward)
