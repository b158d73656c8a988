"""Fits pose, shape and camera to 2D keypoints, 3D joints and vertices, in any combination."""

from smpl_jax.fitting.points import distances
from smpl_jax.fitting.problem import Fit, Options, Target, on_named, on_vertices
from smpl_jax.fitting.solver import ONE_AT_A_TIME, fit

__all__ = [
    "ONE_AT_A_TIME",
    "Fit",
    "Options",
    "Target",
    "distances",
    "fit",
    "on_named",
    "on_vertices",
]
