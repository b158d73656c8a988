"""SMPL as pure JAX functions, with rotations, cameras, a rasteriser and an open body."""

from smpl_jax import cameras, joints, parts, prior, raster, render, rotations, transfer
from smpl_jax.body import NUM_BETAS, Body
from smpl_jax.errors import InputError
from smpl_jax.loading import load
from smpl_jax.posing import Posed, PosedJoints, forward, forward_joints, forward_matrices

__all__ = [
    "NUM_BETAS",
    "Body",
    "InputError",
    "Posed",
    "PosedJoints",
    "cameras",
    "forward",
    "forward_joints",
    "forward_matrices",
    "joints",
    "load",
    "parts",
    "prior",
    "raster",
    "render",
    "rotations",
    "transfer",
]
