"""HMR (Kanazawa et al., 2018) in SPIN's form (Kolotouros et al., 2019), under SPIN's names."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dcgnet_jax.meshes import Extraction, rooted
from dcgnet_jax.settings import HmrSettings
from hmr_core.layers import NEAR_ZERO, Layers
from hmr_core.method import Geometry
from hmr_core.prediction import MEAN_CAMERA, mean_rotations
from smpl_jax import NUM_BETAS, forward_matrices, rotations

_MEANS = {
    "pose": lambda _: rotations.matrix_to_six_d(mean_rotations()).reshape(1, -1),
    "shape": lambda _: jnp.zeros((1, NUM_BETAS)),
    "cam": lambda _: jnp.asarray(MEAN_CAMERA[None]),
}


class Hmr(nn.Module):
    """Corrects the mean parameters a few times. Its two hidden layers have no activation."""

    layers: Layers
    settings: HmrSettings

    @nn.compact
    def __call__(
        self, features: Float[Array, "b c"], geometry: Geometry, keys: PRNGKeyArray | None
    ) -> Extraction:
        settings, count = self.settings, len(features)
        means = jax.lax.stop_gradient({k: self.param(f"init_{k}", x) for k, x in _MEANS.items()})
        state = {name: means[name].repeat(count, axis=0) for name in _MEANS}
        first, second = (nn.Dense(settings.width, name=f"fc{number}") for number in (1, 2))
        heads = {
            name: nn.Dense(mean.shape[1], kernel_init=NEAR_ZERO, name=f"dec{name}")
            for name, mean in means.items()
        }
        for kept in self._dropout(keys):
            x = kept[0] * first(jnp.concatenate([features, *state.values()], axis=-1))
            x = kept[1] * second(x)
            state = {name: value + heads[name](x) for name, value in state.items()}

        matrices = rotations.six_d_to_matrix(state["pose"].reshape(count, 24, 6))
        mesh = forward_matrices(geometry.body, matrices, state["shape"])
        return Extraction(rooted(mesh, state["cam"]), matrices, state["shape"])

    def _dropout(self, keys: PRNGKeyArray | None) -> Float[Array, "iterations 2 ..."]:
        settings, keep = self.settings, 1 - self.settings.dropout
        if keys is None or keep == 1:
            return jnp.ones((settings.iterations, 2))
        shape = (settings.iterations, 2, settings.width)
        return jax.vmap(lambda key: jax.random.bernoulli(key, keep, shape), out_axes=2)(keys) / keep
