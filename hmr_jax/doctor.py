"""`doctor`: what this installation has, and where to get what it lacks. It uses no network."""

import importlib.metadata
import platform
from pathlib import Path

import jax
from rich.console import Console
from rich.table import Table

from hmr_core.trunks import pretrained
from hmr_jax import detector, model_files, runtime
from hmr_jax.model import load_body
from smpl_jax import companions

_PACKAGES = ("hmr-jax", "jax", "jaxlib", "flax", "numpy", "optax", "tensorflow-datasets")


def report(body: str) -> None:
    """Print it all. `body` is an SMPL file, or empty."""
    table = Table("What", "Here", box=None)
    for column in table.columns:
        column.overflow = "fold"
    table.add_row("Devices", ", ".join(device.device_kind for device in jax.devices()))
    table.add_row("Python", platform.python_version())
    for name in _PACKAGES:
        found = [each.version for each in importlib.metadata.distributions(name=name)]
        table.add_row(name, found[0] if found else 'missing: pip install ".[train]" in a clone')
    table.add_row("Cache", str(runtime.cache_folder()))

    downloads = {detector.NAME}
    for name, path in model_files.SHIPPED.items():
        table.add_row(f"The {name} weights", f"found: {path}")
        downloads.add(model_files.read(name)[0]["model"]["trunk_weights"])
    for name in sorted(downloads):
        file = pretrained.cached(name)
        table.add_row(name, f"found: {file}" if file else "missing: it downloads when first used")

    if body:
        table.add_row("SMPL", f"found: {body}, with {len(load_body(body).template)} vertices")
    else:
        table.add_row("SMPL", "missing, and optional: get it from smpl.is.tue.mpg.de; give --body")
    for what, (_, source) in companions.FILES.items():
        beside = companions.find(Path(body), what) if body else None
        table.add_row(
            f"Beside it, {what}", f"found: {beside}" if beside else f"missing: see {source}"
        )
    Console(markup=False, highlight=False).print(table)
