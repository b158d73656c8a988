"""The whole of Figure 3: UVI maps first, then body parameters from those maps."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from danet_jax.joint_tables import NUM_JOINTS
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


class Network(nn.Module):
    """DaNet. A stage of training can name `uvi` and `regressor`."""

    layers: Layers
    settings: Settings

    @nn.compact
    def __call__(
        self, images: UInt8[Array, "b h w 3"], keys: PRNGKeyArray | None = None
    ) -> Outputs:
        estimates = UviEstimator(self.layers, self.settings, name="uvi")(images, keys)
        return Outputs(
            estimates, Regressor(self.layers, self.settings, name="regressor")(estimates)
        )


class Regressor(nn.Module):
    """Camera and shape from the global stream, and each joint's rotation from its local one."""

    layers: Layers
    settings: Settings

    @nn.compact
    def __call__(self, estimates: Estimates) -> Parameters:
        layers, settings = self.layers, self.settings
        whole = Stream(layers, settings, settings.global_levels, name="global")(estimates.whole)
        whole = whole.mean(axis=(1, 2))
        local = LocalStreams(layers, settings, name="local")(estimates.partial)
        if settings.joint_hint:
            joints = jax.lax.stop_gradient(estimates.joints)
            whole = JointHint(layers, settings.joint_hint, name="hint")(joints, whole)
            local += layers.dense_norm(whole, local[0].size, "spread").reshape(local.shape)
        refined = Refinement(layers, name="refinement")(local)

        def heads(name: str, width: int, *features: Array) -> Array:
            head = per_joint(nn.Dense)
            each = enumerate(features)
            return jnp.stack(
                [head(width, kernel_init=NEAR_ZERO, name=f"{name}{i}")(x) for i, x in each]
            )

        offsets = heads("rotation", 9, local, refined.rotations)
        mean_pose = self.param("mean_pose", lambda _: _mean_pose())
        return Parameters(
            camera=nn.Dense(3, kernel_init=NEAR_ZERO, name="camera")(whole) + _MEAN_CAMERA,
            betas=nn.Dense(NUM_BETAS, kernel_init=NEAR_ZERO, name="shape")(whole),
            matrices=mean_pose + offsets.reshape(2, -1, NUM_JOINTS, 3, 3),
            positions=heads("position", 3, refined.positions, refined.refined_positions),
        )


def _mean_pose() -> Float[Array, "24 3 3"]:
    pose = prior.mean(prior.load()).at[0].set(_FACING_THE_CAMERA)
    return jax.jit(rotations.axis_angle_to_matrix)(pose)
