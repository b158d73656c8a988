"""A method with its body: builds, initialises and runs the network that a config describes."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import danet_jax
import dcgnet_jax
import smpl_jax
from hmr_core.layers import Layers
from hmr_core.method import Geometry, Method
from hmr_core.prediction import Prediction
from hmr_core.trunks import pretrained
from hmr_jax import devices
from smpl_jax import companions, transfer
from smpl_jax.errors import choose

Config = Mapping[str, Any]
"""A config as plain nested dictionaries, as a run stores it."""
Variables = dict[str, Any]

METHODS: dict[str, Callable[[Config], Method]] = {
    "danet": lambda fields: danet_jax.DaNet(danet_jax.Settings(**fields)),
    "dcgnet": dcgnet_jax.dcgnet,
    "hmr": dcgnet_jax.hmr,
    "cmr": dcgnet_jax.cmr,
}
_PRECISIONS = {
    "float32": Layers(),
    "mixed": Layers(product_dtype=jnp.bfloat16),
    "bfloat16": Layers(dtype=jnp.bfloat16, product_dtype=jnp.bfloat16),
}


def load_body(path: str | Path) -> smpl_jax.Body:
    """The open body, or an SMPL file with the charts and keypoints that it lacks borrowed."""
    body = smpl_jax.load()
    return transfer.complete(smpl_jax.load(path), donor=body) if path else body


def load_regressor(path: str, body: smpl_jax.Body) -> np.ndarray | None:
    """Human3.6M's regressor, if it lies beside that SMPL file."""
    return companions.h36m_regressor(Path(path), np.asarray(body.template)) if path else None


def load_uv_mirror(path: str, body: smpl_jax.Body) -> np.ndarray | None:
    """How that SMPL file's charts are mirrored, if they are DensePose's."""
    return (
        companions.uv_mirror(Path(path))
        if path and len(body.template) == companions.VERTICES
        else None
    )


class Constants(NamedTuple):
    """The arrays that a network needs and that no run or model file stores."""

    geometry: Geometry
    frozen: Variables


class Model:
    """Everything about a network but its variables.

    Attributes:
        frozen: The published weights that never change.
        fingerprints: Hashes of the constants, which stored variables must have been trained with.
    """

    def __init__(self, config: Config) -> None:
        self.method: Method = choose("method", config["method"], METHODS)(config["model"])
        self.body = load_body(config["body"])
        self.geometry = Geometry(self.body, self.method.graphs(self.body, Path(config["body"])))
        layers = choose("precision", config["precision"], _PRECISIONS)
        self._layers = dataclasses.replace(layers, rematerialize=config.get("rematerialize", False))
        self.frozen, frozen_hash = pretrained.load_frozen(
            w for w in self.method.pretrained() if w.frozen
        )
        self.fingerprints = {"body_fingerprint": self.body.fingerprint}
        if self.frozen:
            self.fingerprints["trunk_sha256"] = frozen_hash

    @functools.cached_property
    def constants(self) -> Constants:
        """On every device."""
        return devices.replicate(Constants(self.geometry, self.frozen))

    @property
    def sizes(self) -> tuple[int, int]:
        """The sides of an example's image and UVI map."""
        return self.sizes_at(self.method.image_size)

    def sizes_at(self, image_size: int) -> tuple[int, int]:
        """`sizes` in a stage that has crops of that side."""
        return image_size, self.method.map_size(image_size)

    def check_fingerprints(self, stored: Config, source: str | Path) -> None:
        """Refuse variables that were trained with another body or frozen trunk."""
        if stored["body_fingerprint"] != self.body.fingerprint:
            raise smpl_jax.InputError(
                f"{source} was trained with another body than {self.body.name} now is. Restore it."
            )
        if (wanted := stored.get("trunk_sha256")) != self.fingerprints.get("trunk_sha256"):
            trunks = ", ".join(w.source for w in self.method.pretrained() if w.frozen)
            raise smpl_jax.InputError(
                f"{trunks} is not the trunk that {source} was trained on: it has changed or is "
                f"damaged. Fetch the model.safetensors whose SHA-256 is {wanted}."
            )

    def network(self, train: bool, narrow: bool = False) -> nn.Module:
        """The module, for use inside `devices.parallel` when it trains."""
        axis = devices.shared_axis() if train else None
        layers = dataclasses.replace(self._layers, train=train, axis_name=axis, narrow=narrow)
        return self.method.network(layers)

    def initialize(self, seed: int) -> Variables:
        """Random variables, overwritten by the method's pretrained ones."""
        variables = self.network(train=False).lazy_init(jax.random.key(seed), *self._input_types())
        published = (weights for weights in self.method.pretrained() if not weights.frozen)
        return functools.reduce(pretrained.load, published, jax.device_get(variables))

    def shapes(self) -> Variables:
        """The variables' shapes and types alone."""
        return jax.eval_shape(
            self.network(train=False).init, jax.random.key(0), *self._input_types()
        )

    def predict(self, variables: Variables, images: np.ndarray, batch_size: int) -> Prediction:
        """Run replicated variables on up to `batch_size` images, always compiled for that many."""
        padded = np.pad(images, [(0, batch_size - len(images)), (0, 0), (0, 0), (0, 0)])
        prediction = self._predict(variables, devices.shard(padded), self.constants)
        return jax.tree.map(lambda x: x[: len(images)], devices.unshard(prediction))

    def apply(
        self, variables: Variables, images: jax.Array, constants: Constants, narrow: bool = False
    ) -> Prediction:
        """The prediction as a pure function, for one device. `Layers` explains `narrow`."""
        geometry, frozen = constants
        outputs = self.network(False, narrow).apply(
            variables | {"frozen": frozen}, images, geometry
        )
        return self.method.predict(outputs, geometry.body)

    def _input_types(self) -> tuple[jax.ShapeDtypeStruct, Geometry]:
        images = jax.ShapeDtypeStruct((1, self.sizes[0], self.sizes[0], 3), np.uint8)
        return images, jax.eval_shape(lambda x: x, self.geometry)

    @functools.cached_property
    def _predict(self) -> Callable[..., Prediction]:
        return devices.side_by_side(self.apply)
