"""The one pmapped training step."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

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
        trained = _trained(stage, params)
        # Keys belong to examples, so the number of devices changes nothing.
        key = jax.random.fold_in(jax.random.key(state.seed), state.step)
        places = devices.places_in_batch(len(batch.image))
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, places)

        def objective(trained: Any, batch: Example, keys: jax.Array) -> tuple[jax.Array, Any]:
            inputs = batch.image
            if stage.inputs != "images":
                batch = _only_with_bodies(batch)
                inputs = model.method.rehearse(batch, body, keys)
            variables = {"params": params | trained, "batch_stats": stats, "frozen": frozen}
            outputs, new = network.apply(variables, inputs, geometry, keys, mutable="batch_stats")
            losses = model.method.losses(outputs, batch, body)
            terms = {k: jnp.mean(choose("loss", k, losses)) for k in (*weights, *stage.watches)}
            loss = jnp.asarray(sum(weight * terms[name] for name, weight in weights.items()))
            # With their statistics kept too, frozen modules that no loss needs never run.
            new_stats = {name: new["batch_stats"][name] for name in stats if name in trained}
            return loss, ({"loss": loss, **terms}, new_stats)

        gradient = functools.partial(jax.grad(objective, has_aux=True), trained)
        gradients, (metrics, new_stats) = _mean_over_pieces(gradient, stage.accumulate, batch, keys)
        gradients, metrics = devices.mean((gradients, metrics))
        updates, moments = optimizer.update(gradients, state.optimizer, trained)
        variables = {"params": params | optax.apply_updates(trained, updates)}
        variables |= {"batch_stats": stats | new_stats} if stats else {}
        metrics["gradient_norm"] = jnp.linalg.norm(ravel_pytree(gradients)[0])
        metrics["learning_rate"] = stage.learning_rates()(state.step - stage.span.start)
        return TrainState(state.step + 1, state.seed, variables, moments), metrics

    return devices.parallel(step, donate_first=True)


def _only_with_bodies(batch: Example) -> Example:
    """An example without a body has nothing to rehearse, so none of its labels may count."""
    known = batch.has_body[:, None]
    return batch._replace(
        has_keypoints_2d=batch.has_keypoints_2d & known,
        has_keypoints_3d=batch.has_keypoints_3d & known,
    )


def _mean_over_pieces(function: Callable[..., Any], count: int, *batches: Any) -> Any:
    """One piece at a time. Example n is in piece n mod `count`, on any number of devices."""
    if count == 1:
        return function(*batches)
    pieces = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batches)
    function = jax.jit(function)  # So that it is traced once.
    zeros = jax.tree.map(
        jnp.zeros_like, jax.eval_shape(function, *jax.tree.map(lambda x: x[0], pieces))
    )

    def add(total: Any, piece: Any) -> tuple[Any, None]:
        return jax.tree.map(lambda a, b: a + b / count, total, function(*piece)), None

    return jax.lax.scan(add, zeros, pieces)[0]


def _trained(stage: Stage, params: dict[str, Any]) -> dict[str, Any]:
    names = (*(stage.trains or params), *stage.gently)
    return {name: choose("module", name, params) for name in names}
