"""DaNet's objectives (Eq. 1 to 7), unweighted and one value for each example."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from danet_jax import joint_tables as tables
from danet_jax import roi
from danet_jax.lifter import Guess
from danet_jax.network import Parameters
from danet_jax.uvi_estimator import Estimates, UviMaps
from hmr_core import landmarks
from hmr_core.example import Example, unpack_uvi
from hmr_core.losses import l1, masked_mean
from hmr_core.prediction import landmarks_of, rooted_mesh
from smpl_jax import Body, Posed, parts, rotations
from smpl_jax.precision import matmul

Losses = dict[str, Float[Array, " b"]]


def uvi_losses(estimates: Estimates, batch: Example) -> Losses:
    """L_uvi of Eq. 3. Partial targets are cut from the global one with the predicted windows."""
    target = jnp.asarray(unpack_uvi(batch.uvi))
    part = target[..., 2].round().astype(int)
    points = roi.window_points(estimates.windows, estimates.partial.u.shape[2])
    cut = roi.sample_nearest(target, points)
    # A part that the joint's map lacks matches no channel, and so becomes the background.
    channel = jnp.argmax(cut[..., 2:].round() == tables.PARTIAL_PARTS[:, None, None], axis=-1)
    coarse = _cross_entropy(estimates.coarse_logits, jnp.asarray(parts.COARSE)[part])
    return {
        "part": masked_mean(_cross_entropy(estimates.whole.logits, part), batch.has_uvi),
        "uv": _uv_error(estimates.whole, target, part, batch.has_uvi),
        "coarse_part": masked_mean(coarse, batch.has_uvi),
        "partial_part": masked_mean(
            _cross_entropy(estimates.partial.logits, channel), batch.has_uvi
        ),
        "partial_uv": _uv_error(estimates.partial, cut, channel, batch.has_uvi),
    }


def roi_losses(estimates: Estimates, truth: Posed, batch: Example) -> Losses:
    """L_roi of Eq. 3."""
    target, labelled = (x[:, : tables.NUM_JOINTS] for x in landmarks.labelled(truth, batch))
    known = labelled & (jnp.abs(target) < 1).all(axis=-1)
    losses = landmarks.losses(estimates.heatmaps, estimates.landmarks, truth, batch)
    return losses | {"joints_2d": l1(estimates.joints, target, known)}


def guess_losses(guess: Guess, truth: Posed, batch: Example, body: Body) -> Losses:
    """The lifter's own, which need neither the streams nor the mesh."""
    target = rotations.axis_angle_to_matrix(jnp.asarray(batch.pose))
    points = landmarks_of(rooted_mesh(body, guess.matrices, guess.betas))
    return {
        "guess_pose": l1(guess.matrices, target, batch.has_body),
        "guess_betas": l1(guess.betas, batch.betas, batch.has_body),
        "guess_points": l1(points, landmarks_of(truth), batch.has_body),
    }


def parameter_losses(parameters: Parameters, truth: Posed, batch: Example) -> Losses:
    """L_smpl of Eq. 5, L_orth of Eq. 4 and L_refine, before and after refinement alike."""
    matrices = parameters.matrices.swapaxes(0, 1)
    target = rotations.axis_angle_to_matrix(jnp.asarray(batch.pose))[:, None]
    skew = matmul(matrices, matrices.mT) - np.eye(3)
    losses = {
        "pose": l1(matrices, target, batch.has_body),
        "betas": l1(parameters.betas, batch.betas, batch.has_body),
        "camera": l1(parameters.camera, batch.camera, batch.has_body),
        # Squared, since the norm itself has no gradient at a rotation.
        "orthogonality": jnp.mean(skew**2, axis=(1, 2, 3, 4)),
    }
    if parameters.positions is not None:
        positions = parameters.positions.swapaxes(0, 1)
        losses["positions"] = l1(positions, truth.joints[:, None], batch.has_body)
    return losses


def _cross_entropy(logits: Array, label: Int[Array, "..."]) -> Array:
    return -_pick(jax.nn.log_softmax(logits), label)


def _uv_error(maps: UviMaps, target: Array, label: Array, has_uvi: ArrayLike) -> Array:
    error = abs(_pick(maps.u, label) - target[..., 0]) + abs(_pick(maps.v, label) - target[..., 1])
    return jnp.where(has_uvi, masked_mean(error, label > 0), 0)


def _pick(channels: Array, label: Array) -> Array:
    # A masked sum, since the gradient of a gather is a slow scatter.
    return jnp.where(label[..., None] == np.arange(channels.shape[-1]), channels, 0).sum(axis=-1)
