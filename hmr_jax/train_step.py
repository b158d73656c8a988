"""The one pmapped training step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hmr_core.example import Example
from hmr_jax import devices
from hmr_jax.model import Constants, Model, Variables, choose
from hmr_jax.stages import Stage

Metrics = dict[str, jax.Array]


class TrainState(NamedTuple):
    """All that training changes. The optimiser knows only the parameters that its stage trains."""

    step: Any
    variables: Variables
    optimizer: Any


def begin_stage(stage: Stage, variables: Variables) -> TrainState:
    """The state at a stage's first step."""
    shapes = jax.eval_shape(stage.optimizer().init, _trained(stage, variables["params"]))
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    return TrainState(np.int32(stage.span.start), variables, zeros)


def make_step(
    model: Model, stage: Stage, seed: int
) -> Callable[[TrainState, Example, Constants], tuple[TrainState, Metrics]]:
    """A step on a replicated state and constants, and a sharded batch."""
    network, optimizer = model.network(train=True), stage.optimizer()

    def step(state: TrainState, batch: Example, constants: Constants) -> tuple[TrainState, Metrics]:
        body, frozen = constants
        params, stats = state.variables["params"], state.variables["batch_stats"]
        # Keys belong to examples, so the number of devices changes nothing.
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(
            key, devices.places_in_batch(len(batch.image))
        )

        inputs = batch.image
        if stage.inputs != "images":
            # An example without a body has nothing to rehearse, so none of its labels may count.
            known = batch.has_body[:, None]
            batch = batch._replace(
                has_keypoints_2d=batch.has_keypoints_2d & known,
                has_keypoints_3d=batch.has_keypoints_3d & known,
            )
            inputs = model.method.rehearse(batch, body, keys)

        def objective(trained: Any) -> tuple[jax.Array, tuple[Metrics, Any]]:
            variables = {"params": params | trained, "batch_stats": stats, "frozen": frozen}
            outputs, updated = network.apply(variables, inputs, keys, mutable="batch_stats")
            losses = model.method.losses(outputs, batch, body)
            terms = {
                name: jnp.mean(choose("loss", name, losses))
                for name, weight in stage.losses.items()
                if weight
            }
            loss = jnp.asarray(sum(stage.losses[name] * term for name, term in terms.items()))
            return loss, ({"loss": loss, **terms}, updated["batch_stats"])

        trained = _trained(stage, params)
        gradients, (metrics, new_stats) = jax.grad(objective, has_aux=True)(trained)
        gradients, metrics = devices.mean((gradients, metrics))
        updates, moments = optimizer.update(gradients, state.optimizer, trained)
        variables = {
            "params": params | optax.apply_updates(trained, updates),
            # With their statistics kept too, frozen modules that no loss needs are never run.
            "batch_stats": stats | {name: new_stats[name] for name in stats if name in trained},
        }
        metrics["gradient_norm"] = optax.tree.norm(gradients)
        metrics["learning_rate"] = stage.learning_rates()(state.step - stage.span.start)
        return TrainState(state.step + 1, variables, moments), metrics

    return devices.parallel(step, donate_first=True)


def _trained(stage: Stage, params: dict[str, Any]) -> dict[str, Any]:
    names = (*(stage.trains or params), *stage.gently)
    return {name: choose("module", name, params) for name in names}
