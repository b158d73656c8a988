"""SMPL as pure JAX functions, with rotations, cameras, a rasteriser and an open body."""

from smpl_jax import (
    cameras,
    fitting,
    joints,
    limits,
    parts,
    prior,
    raster,
    render,
    rotations,
    transfer,
)
from smpl_jax.body import NUM_BETAS, Body
from smpl_jax.errors import InputError
from smpl_jax.loading import load
from smpl_jax.posing import (
    Posed,
    PosedJoints,
    forward,
    forward_joints,
    forward_matrices,
    regress,
    root_joint,
)

__all__ = [
    "NUM_BETAS",
    "Body",
    "InputError",
    "Posed",
    "PosedJoints",
    "cameras",
    "fitting",
    "forward",
    "forward_joints",
    "forward_matrices",
    "joints",
    "limits",
    "load",
    "parts",
    "prior",
    "raster",
    "regress",
    "render",
    "root_joint",
    "rotations",
    "transfer",
]
