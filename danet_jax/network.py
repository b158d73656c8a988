"""The whole of Figure 3: UVI maps first, then body parameters from those maps."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from danet_jax.joint_tables import NUM_JOINTS
from danet_jax.lifter import Guess, Lifter
from danet_jax.refinement import Refinement
from danet_jax.settings import Settings
from danet_jax.streams import JointHint, LocalStreams, Stream, per_joint
from danet_jax.uvi_estimator import Estimates, UviEstimator
from hmr_core.layers import NEAR_ZERO, Layers
from smpl_jax import NUM_BETAS, prior, rotations

_MEAN_CAMERA = np.array([1.0, 0.0, 0.0], np.float32)
_FACING_THE_CAMERA = np.array([np.pi, 0, 0], np.float32)


class Parameters(NamedTuple):
    """The second stage's outputs. The first axis of the last two is before and after refinement.

    The matrices are nine free values, which only a loss keeps near rotations.
    """

    camera: Float[Array, "b 3"]
    betas: Float[Array, "b 10"]
    matrices: Float[Array, "2 b 24 3 3"]
    positions: Float[Array, "2 b 24 3"]


class Outputs(NamedTuple):
    """What both stages found."""

    estimates: Estimates
    parameters: Parameters
    guess: Guess | None = None


class Network(nn.Module):
    """DaNet. A stage of training can name `uvi`, `regressor` and, if there is one, `lifter`.

    Given `Estimates` in place of images, it skips its first stage.
    """

    layers: Layers
    settings: Settings

    @nn.compact
    def __call__(
        self, inputs: UInt8[Array, "b h w 3"] | Estimates, keys: PRNGKeyArray | None = None
    ) -> Outputs:
        layers, settings, guess = self.layers, self.settings, None
        if isinstance(inputs, Estimates):
            estimates = inputs
        else:
            estimates = UviEstimator(layers, settings, name="uvi")(inputs, keys)
        if estimates.landmarks:
            lifter = Lifter(layers, settings.lifter, name="lifter")
            guess = lifter(jax.lax.stop_gradient(estimates.landmarks))
        parameters = Regressor(layers, settings, name="regressor")(estimates, guess)
        return Outputs(estimates, parameters, guess)


class Regressor(nn.Module):
    """Camera and shape from the global stream, and each joint's rotation from its local one."""

    layers: Layers
    settings: Settings

    @nn.compact
    def __call__(self, estimates: Estimates, guess: Guess | None) -> Parameters:
        layers, settings = self.layers, self.settings
        whole = Stream(layers, settings, settings.global_levels, name="global")(estimates.whole)
        whole = whole.mean(axis=(1, 2))
        local = LocalStreams(layers, settings, name="local")(estimates.partial)
        if settings.joint_hint:
            joints = jax.lax.stop_gradient(estimates.joints)
            whole = JointHint(layers, settings.joint_hint, name="hint")(joints, whole)
            local += layers.dense_norm(whole, local[0].size, "spread").reshape(local.shape)
        if guess:
            known = [guess.matrices.reshape(-1, NUM_JOINTS, 9), guess.inputs[:, :NUM_JOINTS]]
            local += per_joint(nn.Dense)(local.shape[-1], name="guess")(jnp.concatenate(known, -1))
        refined = Refinement(layers, name="refinement")(local)

        def heads(name: str, width: int, *features: Array) -> Array:
            head = per_joint(nn.Dense)
            each = enumerate(features)
            return jnp.stack(
                [head(width, kernel_init=NEAR_ZERO, name=f"{name}{i}")(x) for i, x in each]
            )

        offsets = heads("rotation", 9, local, refined.rotations)
        start = guess.matrices if guess else self.param("mean_pose", lambda _: _mean_pose())
        betas = nn.Dense(NUM_BETAS, kernel_init=NEAR_ZERO, name="shape")(whole)
        return Parameters(
            camera=nn.Dense(3, kernel_init=NEAR_ZERO, name="camera")(whole) + _MEAN_CAMERA,
            betas=betas + guess.betas if guess else betas,
            matrices=start + offsets.reshape(2, -1, NUM_JOINTS, 3, 3),
            positions=heads("position", 3, refined.positions, refined.refined_positions),
        )


def _mean_pose() -> Float[Array, "24 3 3"]:
    pose = prior.mean(prior.load()).at[0].set(_FACING_THE_CAMERA)
    return jax.jit(rotations.axis_angle_to_matrix)(pose)
