"""Evaluation protocols by name: which split is scored, and how."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hmr_jax import metrics
from smpl_jax import joints

_LSP = joints.indices(joints.LSP, joints.KEYPOINTS)
_LIMBS = joints.indices(joints.LIMBS, joints.KEYPOINTS)

IN_MILLIMETRES = ("mpjpe", "pa_mpjpe", "pve")


class Points(NamedTuple):
    """What is compared: keypoints in the crop, and metres from the midpoint of the hips."""

    keypoints_2d: Float[np.ndarray, "b 24 2"]
    keypoints_3d: Float[np.ndarray, "b 24 3"]
    vertices: Float[np.ndarray, "b vertices 3"]


@dataclasses.dataclass(frozen=True)
class Protocol:
    """A split whose samples all have the labels that its metrics need."""

    dataset: str
    split: str
    has_3d: bool

    def score(self, predicted: Points, true: Points) -> dict[str, Float[np.ndarray, " b"]]:
        """Each metric for each sample. 3D keypoints are LSP's 14, and 2D ones its 12 on limbs."""
        pck_2d = metrics.pck_2d(predicted.keypoints_2d[:, _LIMBS], true.keypoints_2d[:, _LIMBS])
        if not self.has_3d:
            return {"pck_2d": pck_2d}
        ours, theirs = (1000 * points.keypoints_3d[:, _LSP] for points in (predicted, true))
        errors = metrics.distances(ours, theirs)
        return {
            "mpjpe": errors.mean(axis=-1),
            "pa_mpjpe": metrics.distances(metrics.align(ours, theirs), theirs).mean(axis=-1),
            "pve": 1000 * metrics.distances(predicted.vertices, true.vertices).mean(axis=-1),
            "pck_3d": metrics.pck_3d(errors),
            "auc": metrics.auc(errors),
            "pck_2d": pck_2d,
        }


PROTOCOLS = {
    "generated": Protocol("generated", "test", has_3d=True),
    "generated_validation": Protocol("generated", "validation", has_3d=True),
    "lsp_validation": Protocol("lsp", "validation", has_3d=False),
    "lsp": Protocol("lsp", "test", has_3d=False),
}
"""A dataset's first protocol is its default."""
