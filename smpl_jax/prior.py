"""A Gaussian mixture over human poses, in the world's frame with the heading taken out."""

import os
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from smpl_jax import safe_arrays
from smpl_jax.errors import InputError
from smpl_jax.precision import einsum

SHIPPED_PRIOR = Path(__file__).parent / "data" / "pose_prior.npz"
JOINTS = slice(3, 72)
"""What a fit is scored on. The prior says nothing of where the camera is, so not the root."""

_STORED = ("weights", "means", "factors")
_FLOOR = 0.08  # Motion capture leaves some directions all but unused; people do not.


class PosePrior(NamedTuple):
    """Components over the 72 axis-angle values. Each covariance is `factor @ factor.T`.

    Attributes:
        precisions: The inverse covariances of `JOINTS`, a little widened.
        offsets: Each widened component's negative log-density at its mean, less the lowest.
    """

    weights: Float[Array, " components"]
    means: Float[Array, "components 72"]
    factors: Float[Array, "components 72 72"]
    precisions: Float[Array, "components 69 69"]
    offsets: Float[Array, " components"]


def load(path: str | os.PathLike[str] | None = None) -> PosePrior:
    """Read a prior that `tools/fit_pose_prior.py` wrote, or the shipped one."""
    entries = safe_arrays.read(Path(path) if path else SHIPPED_PRIOR)
    try:
        weights, means, factors = (entries[field].astype(float) for field in _STORED)
        shapes = [(len(weights), *[72] * axes) for axes in range(3)]
        if entries["format_version"] != 1 or [weights.shape, means.shape, factors.shape] != shapes:
            raise ValueError
        covariances = factors[:, JOINTS] @ factors[:, JOINTS].mT + _FLOOR**2 * np.eye(69)
        offsets = np.linalg.slogdet(covariances).logabsdet / 2 - np.log(weights)
        arrays = (weights, means, factors, np.linalg.inv(covariances), offsets - offsets.min())
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a pose prior. Make one with tools/fit_pose_prior.py."
        ) from error
    return PosePrior(*(jax.device_put(np.asarray(array, np.float32)) for array in arrays))


def sample(prior: PosePrior, key: PRNGKeyArray) -> Float[Array, "24 3"]:
    """Draw one pose."""
    choice_key, noise_key = jax.random.split(key)
    component = jax.random.categorical(choice_key, jnp.log(prior.weights))
    noise = einsum("ab,b->a", prior.factors[component], jax.random.normal(noise_key, (72,)))
    return (prior.means[component] + noise).reshape(24, 3)


def mean(prior: PosePrior) -> Float[Array, "24 3"]:
    """The mixture's mean pose."""
    return einsum("k,ka->a", prior.weights, prior.means).reshape(24, 3)
