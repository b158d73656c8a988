"""Evaluation protocols by name: which split is scored, and how."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hmr_jax import metrics
from smpl_jax import joints

_LIMBS = joints.indices(joints.LIMBS, joints.KEYPOINTS)
_HIPS, _H36M_14 = ("left_hip", "right_hip"), (*joints.LIMBS, "neck", "head")

IN_MILLIMETRES = ("mpjpe", "pa_mpjpe", "pve", "pve_uncentred")


class Points(NamedTuple):
    """What is compared; none where a method or the labels lack it.

    Attributes:
        keypoints_2d: In the crop.
        keypoints_3d: Metres, from the origin that `vertices` have.
        origin: Where the body model's own origin is.
    """

    keypoints_2d: Float[np.ndarray, "b 24 2"] | None = None
    keypoints_3d: Float[np.ndarray, "b 24 3"] | None = None
    vertices: Float[np.ndarray, "b vertices 3"] | None = None
    origin: Float[np.ndarray, "b 1 3"] | None = None


@dataclasses.dataclass(frozen=True)
class Protocol:
    """A split whose samples all have the labels that its metrics need.

    Attributes:
        joints: Those of the 3D metrics; none if there are only 2D labels.
        root: The keypoints whose midpoint is the origin.
        regressed: Whether published scores regress joints from the mesh with Human3.6M's matrix.
        has_mesh: Whether the labels have bodies.
        has_2d: Whether `pck_2d` is among the metrics.
        groups: What the first part of a sample's name is, if scores are also given by that.
        samples: How many the published protocol has; 0 if it has no fixed number.
    """

    dataset: str
    split: str
    joints: tuple[str, ...] = ()
    root: tuple[str, ...] = _HIPS
    regressed: bool = False
    has_mesh: bool = False
    has_2d: bool = True
    groups: str = ""
    samples: int = 0
    cameras: str = "all"
    stride: int = 1

    def score(self, predicted: Points, true: Points) -> dict[str, Float[np.ndarray, " b"]]:
        """Each metric that the prediction allows, for each sample."""
        scores = {}
        if self.joints and predicted.keypoints_3d is not None:
            rows = joints.indices(self.joints, joints.KEYPOINTS)
            ours, theirs = (self._rooted(x.keypoints_3d, x)[:, rows] for x in (predicted, true))
            errors = metrics.distances(ours, theirs)
            scores["mpjpe"] = errors.mean(axis=-1)
            scores["pa_mpjpe"] = metrics.distances(metrics.align(ours, theirs), theirs).mean(
                axis=-1
            )
            scores |= self._of_meshes(predicted, true)
            scores |= {"pck_3d": metrics.pck_3d(errors), "auc": metrics.auc(errors)}
        if self.has_2d and predicted.keypoints_2d is not None and true.keypoints_2d is not None:
            limbs = (predicted.keypoints_2d[:, _LIMBS], true.keypoints_2d[:, _LIMBS])
            scores["pck_2d"] = metrics.pck_2d(*limbs)
        return scores

    def describe(self, has_regressor: bool) -> dict[str, Any]:
        """What a report says about how it was scored."""
        facts = {"dataset": self.dataset, "split": self.split}
        frames = {"cameras": self.cameras, "stride": self.stride}
        regressor = "Human3.6M's" if self.regressed and has_regressor else "the body's keypoints"
        points = {"joints": self.joints or joints.LIMBS, "root": self.root if self.joints else ()}
        return facts | frames | points | {"regressor": regressor}

    def _of_meshes(self, predicted: Points, true: Points) -> dict[str, np.ndarray]:
        if not self.has_mesh or predicted.vertices is None:
            return {}
        both: Any = (predicted, true)
        scores = {"pve": metrics.distances(*(self._rooted(x.vertices, x) for x in both)).mean(-1)}
        if self.dataset == "up3d" and predicted.origin is not None:  # As GraphCMR scores it.
            meshes = (1000 * np.subtract(x.vertices, x.origin) for x in both)
            scores["pve_uncentred"] = metrics.distances(*meshes).mean(axis=-1)
        return scores

    def _rooted(self, points: Any, among: Points) -> np.ndarray:
        root = np.asarray(among.keypoints_3d)[:, joints.indices(self.root, joints.KEYPOINTS)]
        return 1000 * (points - root.mean(axis=1, keepdims=True))


_WITH_MESHES: Any = {"joints": joints.LSP, "has_mesh": True}
_REGRESSED: Any = {"root": ("pelvis",), "regressed": True, "has_2d": False}
_H36M: Any = _REGRESSED | {"joints": _H36M_14, "groups": "action", "stride": 5}

PROTOCOLS = {
    "generated": Protocol("generated", "test", **_WITH_MESHES),
    "generated_validation": Protocol("generated", "validation", **_WITH_MESHES),
    "lsp_validation": Protocol("lsp", "validation", samples=200),
    "lsp": Protocol("lsp", "test", samples=1000),
    "h36m_p2": Protocol("h36m", "test_frontal", **_H36M, samples=27_558, cameras="60457274"),
    "h36m_p1": Protocol("h36m", "test_frontal+test_other", **_H36M, samples=109_867),
    "mpi_inf_3dhp": Protocol(
        "mpi_inf_3dhp", "test", joints.H36M, **_REGRESSED, groups="sequence", samples=2929
    ),
    "up3d": Protocol("up3d", "test", **_WITH_MESHES, has_2d=False, groups="subset", samples=1389),
    "3dpw": Protocol("3dpw", "test", _H36M_14, **_REGRESSED, groups="sequence", samples=35_515),
}
"""A dataset's first protocol is its default."""
