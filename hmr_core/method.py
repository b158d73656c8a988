"""The contract between a method and the trainer and evaluator that serve all methods."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from hmr_core.example import Example
from hmr_core.layers import Layers
from hmr_core.prediction import Prediction
from hmr_core.trunks.pretrained import Pretrained
from smpl_jax import Body
from smpl_jax.graphs import Hierarchy


class Geometry(NamedTuple):
    """The body and what a method derives from it. No run or model file stores any of it."""

    body: Body
    graphs: Hierarchy | None = None


class Method(Protocol):
    """A network, its losses, and how to read its outputs."""

    @property
    def image_size(self) -> int:
        """The side of the crops that the network takes."""

    def map_size(self, image_size: int) -> int:
        """The side of the UVI targets that its losses take with crops of that side."""

    def graphs(self, body: Body, body_file: Path) -> Hierarchy | None:
        """The mesh graphs that its network takes, if any."""

    def network(self, layers: Layers) -> nn.Module:
        """A module called with uint8 images, a `Geometry` and, in training, each image's key."""

    def pretrained(self) -> Sequence[Pretrained]:
        """The published weights that parts of the network start from."""

    def rehearse(self, batch: Example, body: Body, keys: PRNGKeyArray) -> Any:
        """What the network takes in place of images in a stage that trains it on labels alone."""

    def losses(self, outputs: Any, batch: Example, body: Body) -> dict[str, Float[Array, " b"]]:
        """Every loss by name, for each example; zero where its labels are missing.

        A stage weights the ones it wants, and the compiler drops the others.
        """

    def predict(self, outputs: Any, body: Body) -> Prediction:
        """The result that users see."""
