"""Readers for each dataset's download. They yield labels, and leave the pictures unopened."""

from collections.abc import Callable, Iterator

from input_pipeline.sources import coco, h36m, lsp, mpi_inf_3dhp, mpii, pw3d, spin_npz, up3d
from input_pipeline.sources.samples import Download, Group

SOURCES: dict[str, Callable[[Download], Iterator[Group]]] = {
    "h36m": h36m.groups,
    "up3d": up3d.groups,
    "mpi_inf_3dhp": mpi_inf_3dhp.groups,
    "3dpw": pw3d.groups,
    "coco": coco.groups,
    "mpii": mpii.groups,
    "lsp": lsp.groups,
    "lspet": lsp.extended_groups,
    "spin_npz": spin_npz.groups,
}
