"""Paints skin, hair, a face and clothes on a body's vertices."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

import smpl_jax
from smpl_jax import joints

_DARK_SKIN, _LIGHT_SKIN = np.array([0.33, 0.21, 0.15]), np.array([0.98, 0.80, 0.69])
_FAIR_HAIR = np.array([0.75, 0.58, 0.35])


def paint(body: smpl_jax.Body, key: PRNGKeyArray) -> Float[Array, "vertices 3"]:
    """One person's RGB colours. Garments end at random distances along the body at rest."""
    rest = smpl_jax.forward_joints(body, jnp.zeros((24, 3)), jnp.zeros(smpl_jax.NUM_BETAS))
    joint = dict(zip(joints.SKELETON, rest.joints, strict=True))
    keypoint = dict(zip(body.keypoint_names, rest.keypoints, strict=True))
    points = body.template.at[:, 0].apply(jnp.abs)  # Both sides are dressed as the left one.
    x, y, z = points.T
    # Along each limb, from 0 at the shoulder or hip to 1 at the wrist or ankle.
    arm = (x - joint["left_shoulder"][0]) / (joint["left_wrist"] - joint["left_shoulder"])[0]
    leg = (y - joint["left_hip"][1]) / (joint["left_ankle"] - joint["left_hip"])[1]

    draws = iter(jax.random.uniform(key, (80,)))

    def between(low: float, high: float) -> Array:
        return low + (high - low) * next(draws)

    def dye() -> Array:
        hue = jnp.stack([next(draws) for _ in range(3)])
        return next(draws) + (hue - hue.mean()) * between(0, 1.2)

    def fabric() -> Array:
        direction = jnp.stack([between(-25, 25), between(-50, 50), between(-25, 25)])
        stripe = jnp.sin(jnp.sum(body.template * direction, axis=-1) + between(0, 7)) > between(
            0, 2.5
        )
        folds = jnp.sin(between(20, 50) * x + 3 * jnp.sin(between(10, 40) * (y + z)))
        return jnp.where(stripe[:, None], dye(), dye()) * (1 + between(0, 0.15) * folds[:, None])

    def near(point: Array, radius: float) -> Array:
        return jnp.linalg.norm(points - point, axis=-1) < radius

    skin = _DARK_SKIN + (_LIGHT_SKIN - _DARK_SKIN) * next(draws)
    above_eyes, behind_eyes = y - keypoint["left_eye"][1], keypoint["left_eye"][2] - z
    on_head, waist = y > joint["neck"][1], between(-0.2, -0.02)
    neckline = near(joint["neck"] + np.array([0, 0, 0.06]), 0.085) | on_head
    garments = [
        (near(keypoint["left_eye"], 0.02), 0.35 * skin),
        (
            near(keypoint["nose"] - np.array([0, 0.035, 0.01]), 0.02),
            skin * np.array([0.8, 0.5, 0.5]),
        ),
        (
            on_head & (above_eyes > 0.05 - between(0.6, 1.5) * behind_eyes),
            _FAIR_HAIR * next(draws) ** 2,
        ),
        (leg > between(0.6, 1.5), dye()),  # Socks.
        ((leg > waist) & (leg < jnp.minimum(between(0.1, 1.5), 0.98)), fabric()),
        ((leg <= waist) & (arm < jnp.minimum(between(-0.1, 1.4), 0.97)) & ~neckline, fabric()),
        (leg > between(0.96, 1.02), dye()),  # Shoes.
    ]
    color = jnp.broadcast_to(skin, points.shape)
    for covered, garment in garments:
        color = jnp.where(covered[:, None], garment, color)
    return color.clip(0.02, 1)
