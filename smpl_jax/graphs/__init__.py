"""Meshes as graphs: neighbours, coarser levels, and sparse products that are fast both ways."""

from smpl_jax.graphs.levels import Hierarchy, Level, adjacency, hierarchy, load_hierarchy
from smpl_jax.graphs.sparse import Sparse

__all__ = ["Hierarchy", "Level", "Sparse", "adjacency", "hierarchy", "load_hierarchy"]
