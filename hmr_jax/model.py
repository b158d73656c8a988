"""A method with its body: builds, initialises and runs the network that a config describes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import danet_jax
import smpl_jax
from hmr_core.layers import Layers
from hmr_core.method import Method
from hmr_core.prediction import Prediction
from hmr_core.trunks import pretrained
from hmr_jax import devices
from smpl_jax import transfer

Config = Mapping[str, Any]
"""A config as plain nested dictionaries, as a run stores it."""
Variables = dict[str, Any]

METHODS: dict[str, Callable[[Config], Method]] = {
    "danet": lambda fields: danet_jax.DaNet(danet_jax.Settings(**fields)),
}
_PRECISIONS = {"float32": jnp.float32, "bfloat16": jnp.bfloat16}


def choose(kind: str, name: str, options: Mapping[str, Any]) -> Any:
    """Look up a name that a user typed."""
    if name not in options:
        raise smpl_jax.InputError(f"No {kind} called {name}. Choose from {', '.join(options)}.")
    return options[name]


class Model:
    """Everything about a network but its variables."""

    def __init__(self, config: Config) -> None:
        self.method: Method = choose("method", config["method"], METHODS)(config["model"])
        self.body = smpl_jax.load()
        if config["body"]:
            self.body = transfer.complete(smpl_jax.load(config["body"]), donor=self.body)
        self._dtype = choose("precision", config["precision"], _PRECISIONS)

    @property
    def sizes(self) -> tuple[int, int]:
        """The sides of an example's image and UVI map."""
        return self.method.image_size, self.method.map_size

    def network(self, train: bool) -> nn.Module:
        """The module, for use inside `devices.parallel` when it trains."""
        return self.method.network(Layers(train, self._dtype, devices.AXIS if train else None))

    def initialize(self, seed: int) -> Variables:
        """Random variables, overwritten by the method's pretrained ones."""
        images = jax.ShapeDtypeStruct((1, self.sizes[0], self.sizes[0], 3), np.uint8)
        variables = self.network(train=False).lazy_init(jax.random.key(seed), images)
        return functools.reduce(
            pretrained.load, self.method.pretrained(), jax.device_get(variables)
        )

    def predict(self, variables: Variables, images: np.ndarray, batch_size: int) -> Prediction:
        """Run replicated variables on up to `batch_size` images, always compiled for that many."""
        padded = np.pad(images, [(0, batch_size - len(images)), (0, 0), (0, 0), (0, 0)])
        prediction = self._predict(variables, devices.shard(padded), self.replicated_body)
        return jax.tree.map(lambda x: x[: len(images)], devices.unshard(prediction))

    @functools.cached_property
    def replicated_body(self) -> smpl_jax.Body:
        """The body on every device."""
        return devices.replicate(self.body)

    @functools.cached_property
    def _predict(self) -> Callable[..., Prediction]:
        def predict(variables: Variables, images: jax.Array, body: smpl_jax.Body) -> Prediction:
            return self.method.predict(self.network(train=False).apply(variables, images), body)

        return devices.parallel(predict)
