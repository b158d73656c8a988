"""The objectives of the extractors and of DC-GNet, unweighted and one value for each example."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dcgnet_jax.meshes import Extraction, Shot
from dcgnet_jax.network import Completed
from hmr_core.example import Example
from hmr_core.losses import l1, masked_mean, point_losses, squared
from smpl_jax import Posed, rotations

Losses = dict[str, Float[Array, " b"]]


def extractor_losses(extraction: Extraction, truth: Posed, batch: Example) -> Losses:
    """Each also as NAME_squared. Those of CMR's second mesh, the parameters', start with body_."""
    (mesh, camera), target = (
        extraction.shot,
        rotations.axis_angle_to_matrix(jnp.asarray(batch.pose)),
    )
    losses = {"scale": jnp.exp(-20 * camera[:, 0])}  # SPIN's guard against a mirrored camera.
    for error, ending in ((l1, ""), (squared, "_squared")):
        own = point_losses(mesh, camera, truth, batch, error)
        own["pose"] = error(extraction.matrices, target, batch.has_body)
        own["betas"] = error(extraction.betas, batch.betas, batch.has_body)
        if extraction.posed:
            second = point_losses(
                extraction.posed, jax.lax.stop_gradient(camera), truth, batch, error
            )
            own |= {f"body_{name}": value for name, value in second.items()}
        losses |= {name + ending: value for name, value in own.items()}
    return losses


def refined_losses(refined: Shot, truth: Posed, batch: Example) -> Losses:
    """The three terms of Eq. 7."""
    return {f"refined_{k}": x for k, x in point_losses(*refined, truth, batch).items()}


def completion_losses(completed: Completed) -> Losses:
    """Eq. 6's, and for the log how far from their places the holes end up, in metres."""
    holes, whole, guess, filled = completed
    by_network, by_neighbours = (
        masked_mean(jnp.linalg.norm(jax.lax.stop_gradient(x) - whole, axis=-1), holes)
        for x in (guess, filled)
    )
    return {
        # The few holes count as much as all the rest, or copying the input would be hard to beat.
        "completion": (l1(guess, whole, holes) + l1(guess, whole, ~holes)) / 2,
        "holes": by_network,
        "holes_by_neighbours": by_neighbours,
    }
