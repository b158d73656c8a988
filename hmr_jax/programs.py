"""Keeps traced programs on disk. JAX's own cache saves compiling them, but not tracing them."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax

import danet_jax
import dcgnet_jax
import hmr_core
import hmr_jax
import smpl_jax
from hmr_jax import files, runtime


def remembered(function: Callable[..., Any], settings: object = None) -> Callable[..., Any]:
    """Like `jax.jit`, for a function that returns arrays in plain tuples and dictionaries.

    The text of `settings` must tell apart everything that the function closes over.
    """

    @functools.cache
    def program(tree: Any, types: tuple[tuple[Any, Any], ...]) -> Callable[..., Any]:
        recipe = (_environment(), function.__qualname__, settings, tree, types)
        path = runtime.programs_folder() / f"{hashlib.sha256(repr(recipe).encode()).hexdigest()}"
        with contextlib.suppress(Exception):  # Absent or damaged: trace it again.
            return _compiled(bytearray(path.read_bytes()))
        flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(tree, leaves)))
        traced = jax.export.export(flat)(*(jax.ShapeDtypeStruct(*x) for x in types)).serialize()
        with contextlib.suppress(OSError):  # A cache that cannot be written only costs time.
            files.write_bytes(path, bytes(traced))
        # Read back, so that this process compiles exactly what later ones will look for.
        return _compiled(traced)

    def call(*arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments)
        leaves = [x if isinstance(x, jax.Array) else jax.device_put(x) for x in leaves]
        return program(tree, tuple((x.shape, x.dtype) for x in leaves))(*leaves)

    return call


def keep_compiled() -> None:
    """Switch on JAX's compilation cache, unless the program that imports us already has."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(runtime.programs_folder()))


def _compiled(traced: bytearray) -> Callable[..., Any]:
    # Here too, for a user's own program, whose XLA flags are not ours to set.
    options = runtime.CPU_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(jax.export.deserialize(traced).call, compiler_options=options)


@functools.cache
def _environment() -> tuple[str, ...]:
    """All else that a trace depends on, down to our own source code."""
    source = hashlib.sha256()
    for package in (smpl_jax, hmr_core, danet_jax, dcgnet_jax, hmr_jax):
        for path in sorted(Path(str(package.__file__)).parent.rglob("*.py")):
            source.update(path.read_bytes())
    options = (jax.config.values[k] for k in ("jax_enable_x64", "jax_default_matmul_precision"))
    versions = (jax.__version__, flax.__version__)
    return source.hexdigest(), jax.default_backend(), *versions, *map(str, options)
