"""DaNet's objectives (Eq. 1 to 7), unweighted and one value for each example."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from danet_jax import joint_tables as tables
from danet_jax import roi
from danet_jax.network import Parameters
from danet_jax.uvi_estimator import HEATMAP_SHARPNESS, Estimates, UviMaps
from hmr_core.example import Example, unpack_uvi
from hmr_core.losses import l1, masked_mean
from smpl_jax import Posed, cameras, joints, parts, rotations
from smpl_jax.precision import matmul

Losses = dict[str, Float[Array, " b"]]

# Annotated limb joints stand in for the skeleton's on photos that have no body parameters.
_LIMBS_IN_SKELETON = joints.indices(joints.LIMBS, joints.SKELETON)
_LIMBS_IN_KEYPOINTS = joints.indices(joints.LIMBS, joints.KEYPOINTS)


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
    """L_roi of Eq. 3, and a cross-entropy on the heatmaps, which learns faster than their L1."""
    target, known = _joints_in_crop(truth, batch)
    size = estimates.heatmaps.shape[1]
    cells_away = (roi.cell_centres(size) - target[:, :, None, None]) * size / 2
    log_bump = -jnp.sum(cells_away**2, axis=-1) / 2
    heatmaps = jnp.moveaxis(estimates.heatmaps, -1, 1)
    log_belief = jax.nn.log_softmax(HEATMAP_SHARPNESS * jax.lax.collapse(heatmaps, 2))
    entropy = -jnp.sum(jax.nn.softmax(jax.lax.collapse(log_bump, 2)) * log_belief, axis=-1)
    return {
        "heatmap": l1(heatmaps, jnp.exp(log_bump), known),
        "heatmap_entropy": masked_mean(entropy, known),
        "joints_2d": l1(estimates.joints, target, known),
    }


def parameter_losses(parameters: Parameters, truth: Posed, batch: Example) -> Losses:
    """L_smpl of Eq. 5, L_orth of Eq. 4 and L_refine, before and after refinement alike."""
    matrices = parameters.matrices.swapaxes(0, 1)
    target = rotations.axis_angle_to_matrix(jnp.asarray(batch.pose))[:, None]
    skew = matmul(matrices, matrices.mT) - np.eye(3)
    return {
        "pose": l1(matrices, target, batch.has_body),
        "betas": l1(parameters.betas, batch.betas, batch.has_body),
        "camera": l1(parameters.camera, batch.camera, batch.has_body),
        # Squared, since the norm itself has no gradient at a rotation.
        "orthogonality": jnp.mean(skew**2, axis=(1, 2, 3, 4)),
        "positions": l1(parameters.positions.swapaxes(0, 1), truth.joints[:, None], batch.has_body),
    }


def _joints_in_crop(
    truth: Posed, batch: Example
) -> tuple[Float[Array, "b 24 2"], Bool[Array, "b 24"]]:
    target = cameras.weak_perspective(truth.joints, jnp.asarray(batch.camera))
    known = jnp.broadcast_to(batch.has_body[:, None], target.shape[:2])
    marked = batch.has_keypoints_2d[:, _LIMBS_IN_KEYPOINTS]
    limbs = jnp.where(
        marked[..., None], batch.keypoints_2d[:, _LIMBS_IN_KEYPOINTS], target[:, _LIMBS_IN_SKELETON]
    )
    target = target.at[:, _LIMBS_IN_SKELETON].set(limbs)
    known = known.at[:, _LIMBS_IN_SKELETON].max(marked)
    return target, known & (jnp.abs(target) < 1).all(axis=-1)


def _cross_entropy(logits: Array, label: Int[Array, "..."]) -> Array:
    return -_pick(jax.nn.log_softmax(logits), label)


def _uv_error(maps: UviMaps, target: Array, label: Array, has_uvi: ArrayLike) -> Array:
    error = abs(_pick(maps.u, label) - target[..., 0]) + abs(_pick(maps.v, label) - target[..., 1])
    return jnp.where(has_uvi, masked_mean(error, label > 0), 0)


def _pick(channels: Array, label: Array) -> Array:
    # A masked sum, since the gradient of a gather is a slow scatter.
    return jnp.where(label[..., None] == np.arange(channels.shape[-1]), channels, 0).sum(axis=-1)
