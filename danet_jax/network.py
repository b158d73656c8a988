"""The whole of Figure 3: UVI maps first, then body parameters from those maps."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from danet_jax.joint_tables import ALPHA_BETA, NUM_JOINTS
from danet_jax.lifter import Guess, Lifter
from danet_jax.refinement import ChainLstms, Refinement
from danet_jax.settings import Settings
from danet_jax.streams import JointHint, LocalStreams, Stream, channels, per_joint
from danet_jax.uvi_estimator import Estimates, UviEstimator, cut_partial, windows_on
from hmr_core.layers import NEAR_ZERO, Layers
from hmr_core.method import Geometry
from hmr_core.prediction import MEAN_CAMERA, mean_rotations
from smpl_jax import NUM_BETAS, InputError


class Parameters(NamedTuple):
    """The second stage's outputs. The passes are before and after any refinement.

    The matrices are nine free values, which only a loss keeps near rotations.
    """

    camera: Float[Array, "b 3"]
    betas: Float[Array, "b 10"]
    matrices: Float[Array, "passes b 24 3 3"]
    positions: Float[Array, "passes b 24 3"] | None


class Outputs(NamedTuple):
    """What both stages found."""

    estimates: Estimates
    parameters: Parameters
    guess: Guess | None = None


class Network(nn.Module):
    """DaNet. A stage of training can name `uvi`, `regressor` and any `lifter` and `windows`.

    Given `Estimates` in place of images, it skips its first stage.
    """

    layers: Layers
    settings: Settings

    @nn.compact
    def __call__(
        self,
        inputs: UInt8[Array, "b h w 3"] | Estimates,
        geometry: Geometry,
        keys: PRNGKeyArray | None = None,
    ) -> Outputs:
        layers, settings, guess = self.layers, self.settings, None
        alpha_beta = jnp.asarray(ALPHA_BETA)
        if settings.learn_windows:
            alpha_beta = jnp.abs(self.param("windows", lambda _: alpha_beta))
        if not isinstance(inputs, Estimates):
            estimates = UviEstimator(layers, settings, name="uvi")(inputs, alpha_beta, keys)
        elif settings.learn_windows:
            windows = windows_on(inputs.whole, inputs.joints, alpha_beta, settings, keys)
            partial = cut_partial(inputs.whole, windows, settings.window_size)
            estimates = inputs._replace(windows=windows, partial=partial)
        else:
            estimates = inputs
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
        x = channels(estimates.whole, settings)
        if settings.representation == "features":
            if estimates.features is None:
                raise InputError("Labels have no features. Set each stage's inputs to images.")
            x = estimates.features
        whole = Stream(layers, settings, settings.global_levels, name="global")(x).mean(axis=(1, 2))
        if settings.joint_hint:
            joints = jax.lax.stop_gradient(estimates.joints)
            whole = JointHint(layers, settings.joint_hint, name="hint")(joints, whole)

        if settings.local_levels:
            offsets, positions = self._from_local_streams(estimates, whole, guess)
        else:
            offsets = nn.Dense(NUM_JOINTS * 9, kernel_init=NEAR_ZERO, name="rotations")(whole)
            positions = None
        start = guess.matrices if guess else self.param("mean_pose", lambda _: mean_rotations())
        betas = nn.Dense(NUM_BETAS, kernel_init=NEAR_ZERO, name="shape")(whole)
        return Parameters(
            camera=nn.Dense(3, kernel_init=NEAR_ZERO, name="camera")(whole) + MEAN_CAMERA,
            betas=betas + guess.betas if guess else betas,
            matrices=start + offsets.reshape(-1, len(whole), NUM_JOINTS, 3, 3),
            positions=positions,
        )

    @nn.nowrap
    def _from_local_streams(
        self, estimates: Estimates, whole: Array, guess: Guess | None
    ) -> tuple[Array, Array | None]:
        """The changes to the rotations, and the positions if refinement finds any."""
        layers, settings = self.layers, self.settings
        local = LocalStreams(layers, settings, name="local")(estimates.partial)
        if settings.joint_hint:
            local += layers.dense_norm(whole, local[0].size, "spread").reshape(local.shape)
        if guess:
            known = [guess.matrices.reshape(-1, NUM_JOINTS, 9), guess.inputs[:, :NUM_JOINTS]]
            local += per_joint(nn.Dense)(local.shape[-1], name="guess")(jnp.concatenate(known, -1))

        def heads(name: str, width: int, *features: Array) -> Array:
            head = per_joint(nn.Dense)
            each = enumerate(features)
            return jnp.stack(
                [head(width, kernel_init=NEAR_ZERO, name=f"{name}{i}")(x) for i, x in each]
            )

        if settings.refinement == "none":
            return heads("rotation", 9, local), None
        if settings.refinement == "direct":
            direct = ChainLstms(name="lstms")(local) + jnp.tile(local, 2)
            return heads("rotation", 9, local, direct), None
        refined = Refinement(layers, name="refinement")(local)
        positions = heads("position", 3, refined.positions, refined.refined_positions)
        return heads("rotation", 9, local, refined.rotations), positions
