"""The one pmapped training step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hmr_core.example import Example
from hmr_jax import devices
from hmr_jax.model import Constants, Model, Variables
from hmr_jax.stages import Stage
from smpl_jax.errors import choose

Metrics = dict[str, jax.Array]


class TrainState(NamedTuple):
    """Where training stands. The optimiser knows only the parameters that its stage trains.

    The seed is here, and not compiled in, so that runs with other seeds share their programs.
    """

    step: Any
    seed: Any
    variables: Variables
    optimizer: Any


def begin_stage(stage: Stage, variables: Variables, seed: int) -> TrainState:
    """The state at a stage's first step."""
    shapes = jax.eval_shape(stage.optimizer().init, _trained(stage, variables["params"]))
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    return TrainState(np.int32(stage.span.start), np.uint32(seed), variables, zeros)


def make_step(
    model: Model, stage: Stage
) -> Callable[[TrainState, Example, Constants], tuple[TrainState, Metrics]]:
    """A step on a replicated state and constants, and a sharded batch."""
    network, optimizer = model.network(train=True), stage.optimizer()
    weights = {name: weight for name, weight in stage.losses.items() if weight}

    def step(state: TrainState, batch: Example, constants: Constants) -> tuple[TrainState, Metrics]:
        (geometry, frozen), body = constants, constants.geometry.body
        params, stats = state.variables["params"], state.variables.get("batch_stats", {})
        # Keys belong to examples, so the number of devices changes nothing.
        key = jax.random.fold_in(jax.random.key(state.seed), state.step)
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
            outputs, updated = network.apply(
                variables, inputs, geometry, keys, mutable="batch_stats"
            )
            losses = model.method.losses(outputs, batch, body)
            terms = {k: jnp.mean(choose("loss", k, losses)) for k in (*weights, *stage.watches)}
            loss = jnp.asarray(sum(weight * terms[name] for name, weight in weights.items()))
            return loss, ({"loss": loss, **terms}, updated["batch_stats"])

        trained = _trained(stage, params)
        gradients, (metrics, new_stats) = jax.grad(objective, has_aux=True)(trained)
        gradients, metrics = devices.mean((gradients, metrics))
        updates, moments = optimizer.update(gradients, state.optimizer, trained)
        variables = {"params": params | optax.apply_updates(trained, updates)}
        if stats:  # With their statistics kept too, frozen modules that no loss needs never run.
            variables["batch_stats"] = stats | {k: new_stats[k] for k in stats if k in trained}
        metrics["gradient_norm"] = optax.tree.norm(gradients)
        metrics["learning_rate"] = stage.learning_rates()(state.step - stage.span.start)
        return TrainState(state.step + 1, state.seed, variables, moments), metrics

    return devices.parallel(step, donate_first=True)


def _trained(stage: Stage, params: dict[str, Any]) -> dict[str, Any]:
    names = (*(stage.trains or params), *stage.gently)
    return {name: choose("module", name, params) for name in names}
