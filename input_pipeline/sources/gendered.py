"""Joints from parameters that are meant for SMPL's male and female models."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float

import smpl_jax
from input_pipeline.sources import samples
from smpl_jax import companions, joints


class Gendered:
    """The two models beside a neutral one, each read when it is first needed."""

    def __init__(self, neutral: Path) -> None:
        self._neutral = neutral
        self._bodies: dict[str, tuple[smpl_jax.Body, np.ndarray | None]] = {}

    def keypoints(
        self, gender: str, pose: np.ndarray, betas: np.ndarray
    ) -> Iterator[Float[np.ndarray, "24 3"]]:
        """Human3.6M's joints, regressed from each row's mesh. `gender` is "m" or "f"."""
        if gender not in self._bodies:
            companions.need(self._neutral, "Human3.6M's regressor")
            model = {"m": "the male model", "f": "the female model"}[gender]
            body = smpl_jax.load(companions.need(self._neutral, model))
            self._bodies[gender] = (
                body,
                companions.h36m_regressor(self._neutral, np.asarray(body.template)),
            )
        body, regressor = self._bodies[gender]
        for mesh in samples.posed(body, pose, betas):
            yield samples.keypoints(np.asarray(regressor) @ mesh.vertices, joints.H36M)
