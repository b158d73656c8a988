"""What a fit is asked to match, and what it returns."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from smpl_jax import joints
from smpl_jax.body import Body
from smpl_jax.errors import InputError


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Target:
    """Points of the body, and where they should be. Make one with `on_named` or `on_vertices`.

    Attributes:
        rows: Which points: vertices, or else places in the skeleton followed by the keypoints.
        positions: Two coordinates for the camera, or three in metres.
        precision: One over the error to expect in each coordinate; 0 where there is no position.
        inverse_focal: For 2D positions, in their units; 0 keeps the perspective weak.
    """

    rows: Int[Array, "*b n"]
    positions: Float[Array, "*b n d"]
    precision: Float[Array, "*b n d"]
    inverse_focal: Float[Array, "*b"]
    is_surface: bool = dataclasses.field(metadata={"static": True})

    @property
    def is_flat(self) -> bool:
        """Whether the positions are in a picture."""
        return self.positions.shape[-1] == 2

    def through(self, positions: Array, inverse_focal: Float[Array, "*b"]) -> "Target":
        """The same points at these positions, measured from a pinhole's principal point.

        The fit's camera (s, x, y) then puts the root joint at (x, y, focal / s).
        """
        return dataclasses.replace(self, positions=positions, inverse_focal=inverse_focal)


class Fit(NamedTuple):
    """A body in a picture, in space, or both.

    Attributes:
        camera: Weak perspective, for points measured from the root joint. It explains 2D targets.
        translation: Added to `forward`'s points, it explains 3D targets.
        cost: What was minimised; lower is better.
    """

    pose: Float[Array, "*b 24 3"]
    betas: Float[Array, "*b 10"]
    camera: Float[Array, "*b 3"]
    translation: Float[Array, "*b 3"]
    cost: Float[Array, "*b"]


class Options(NamedTuple):
    """How to search.

    Attributes:
        steps: Levenberg-Marquardt steps.
        prior: The weight of the pose prior; at 1 it is a log-probability like the targets' terms.
        shape_prior: The same for the betas.
        straight_knees: The weight of a pull towards straight knees, which fades as they bend.
            Seen from the front a slight bend changes nothing, and the prior alone would crouch.
        stay: One over the distance, in radians or betas, to expect between start and result.
        outlier: Errors beyond this many times the expected one lose their pull (Cauchy's loss).
        loosen: The targets' expected errors start this many times larger, which lets the torso
            settle before the limbs.
    """

    steps: int = 24
    prior: float = 0.3
    shape_prior: float = 1.0
    straight_knees: float = 0.0
    stay: float = 0.0
    outlier: float = 3.0
    loosen: float = 10.0


def on_named(
    body: Body,
    names: Sequence[str],
    positions: Float[ArrayLike, "*b n d"],
    error: Float[ArrayLike, "*#b #n #d"],
    pivots: Collection[str] = (),
) -> Target:
    """A target for keypoints and joints by name. A position that is not finite is left out.

    A name that is both a keypoint's and a joint's means the keypoint, unless it is in `pivots`.
    """
    known = {name: row for row, name in enumerate(joints.SKELETON)}
    keypoints = enumerate(body.keypoint_names, len(known))
    known |= {name: row for row, name in keypoints if name not in pivots}
    rows = np.array(list(known.values()))[joints.indices(names, list(known))]
    return _target(rows, positions, error, is_surface=False)


def on_vertices(
    vertices: Int[ArrayLike, "*#b n"],
    positions: Float[ArrayLike, "*b n d"],
    error: Float[ArrayLike, "*#b #n #d"],
) -> Target:
    """A target for the vertices of those numbers. A position that is not finite is left out."""
    return _target(vertices, positions, error, is_surface=True)


def _target(rows: ArrayLike, positions: ArrayLike, error: ArrayLike, is_surface: bool) -> Target:
    rows, positions = jnp.asarray(rows), jnp.asarray(positions, float)
    if positions.shape[-2:] not in ((rows.shape[-1], 2), (rows.shape[-1], 3)):
        raise InputError(
            f"The positions have shape {positions.shape}; reshape them to "
            f"(..., {rows.shape[-1]}, 2) or (..., {rows.shape[-1]}, 3)."
        )
    known = jnp.isfinite(positions).all(axis=-1, keepdims=True)
    precision = jnp.broadcast_to(jnp.where(known, 1 / jnp.asarray(error), 0), positions.shape)
    rows = jnp.broadcast_to(rows, positions.shape[:-1])
    return Target(
        rows, jnp.where(known, positions, 0), precision, jnp.zeros(rows.shape[:-1]), is_surface
    )
