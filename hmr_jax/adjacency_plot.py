"""`adjacency`: DC-GNet's learnt matrices, as in Figure 6 of its paper."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dcgnet_jax.refiner import learnt_adjacencies
from hmr_jax import files, model_files
from smpl_jax import InputError


def draw(source: str, out: Path, body: str, trunk: str) -> None:
    """A column for each level: the matrix as a picture, and below it as a surface."""
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{out} must end in .png, .svg or .pdf.")
    model, _, variables = model_files.load(source, body, trunk)
    graphs = model.geometry.graphs
    if not (matrices := graphs and learnt_adjacencies(variables["params"], graphs)):
        raise InputError(f"{source} learns no adjacency. Give a DC-GNet that has setting A.")

    figure = Figure((5.5 * len(matrices), 9), layout="constrained")
    grid = figure.add_gridspec(2, len(matrices))
    for column, (fixed, learnt) in enumerate(np.asarray(pair) for pair in matrices):
        # The mesh's own edges are far larger, so the colours span only the other entries.
        reach = max(np.quantile(np.abs(learnt[fixed == 0]), 0.995), 1e-9)
        style: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
        title = f"{len(learnt)} nodes: {np.mean(learnt < 0):.0%} of the entries are negative"
        flat = figure.add_subplot(grid[0, column], title=title, xlabel="From", ylabel="To")
        figure.colorbar(flat.imshow(learnt, **style), shrink=0.8)
        surface = figure.add_subplot(grid[1, column], projection="3d", xlabel="From", ylabel="To")
        surface.plot_surface(
            *np.indices(learnt.shape)[::-1], learnt, rcount=110, ccount=110, **style
        )
    with files.replacing(out) as scratch:
        figure.savefig(scratch, format=out.suffix[1:], bbox_inches="tight")
