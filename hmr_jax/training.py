"""The training loop. It takes any iterator of NumPy batches, and needs no TensorFlow."""

import contextlib
import logging
import math
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from hmr_core.example import Example
from hmr_jax import devices, pictures, runs, stages
from hmr_jax.checkpoints import Checkpoints
from hmr_jax.logs import Logs
from hmr_jax.model import Config, Model, Variables
from hmr_jax.train_step import TrainState, begin_stage, make_step

_LOG = logging.getLogger(__name__)

Batches = Callable[[stages.Stage, range], Iterable[Example]]
"""Gives one batch for each of some steps of a stage."""


def train(
    config: Config, model: Model, workdir: Path, batches: Batches, preview: np.ndarray
) -> None:
    """Train up to `max_steps`, from the newest checkpoint in `workdir` if there is one.

    TensorBoard gets the predictions for the `preview` images at each checkpoint.

    Raises:
        FloatingPointError: If the loss stops being finite. Nothing after that is saved.
        KeyboardInterrupt: After saving, on Ctrl-C or SIGTERM.
    """
    with runs.exclusive(workdir):
        checkpoints = Checkpoints(workdir)
        runs.write_config(workdir, config, model.body, resuming=checkpoints.step > 0)
        if checkpoints.step >= config["max_steps"]:
            _LOG.info("%s has finished. Raise --config.max_steps to continue it.", workdir)
            return
        if checkpoints.step:
            _LOG.info("Resuming %s from step %d", workdir, checkpoints.step)
        variables = (
            checkpoints.variables() if checkpoints.step else model.initialize(config["seed"])
        )

        with Logs(workdir, checkpoints.step, config["max_steps"]) as logs, _deferred_stop() as stop:
            for stage in stages.plan(config):
                if checkpoints.step >= stage.span.stop:
                    continue
                steps = range(checkpoints.step, stage.span.stop)
                state = devices.replicate(_starting_state(stage, variables, checkpoints))
                take_step = make_step(model, stage, config["seed"])
                for before, batch in zip(steps, batches(stage, steps), strict=True):
                    state, metrics = take_step(state, devices.shard(batch), model.replicated_body)
                    step, values = (
                        before + 1,
                        {k: float(v) for k, v in devices.unreplicate(metrics).items()},
                    )
                    if not all(map(math.isfinite, values.values())):
                        raise checkpoints.diverged("The loss or its gradient is", step)
                    logs.progress(step, stage.name, values["loss"])
                    if step % config["log_every"] == 0 or step == config["max_steps"]:
                        logs.scalars(step, stage.name, values)

                    due, stopping = step % config["checkpoint_every"] == 0, stop.is_set()
                    if due or stopping or step == steps.stop:
                        checkpoints.save(devices.unreplicate(state))
                    if stopping:
                        _LOG.info("Saved step %d. The same command resumes from there.", step)
                        raise KeyboardInterrupt
                    if due or step == config["max_steps"]:
                        prediction = model.predict(state.variables, preview, config["batch_size"])
                        logs.picture(step, pictures.sheet(preview, prediction, model.body))
                variables = devices.unreplicate(state.variables)


def _starting_state(stage: stages.Stage, variables: Variables, saved: Checkpoints) -> TrainState:
    state = begin_stage(stage, variables)
    if saved.step == stage.span.start:
        return state
    return state._replace(step=np.int32(saved.step), optimizer=saved.optimizer(state.optimizer))


@contextlib.contextmanager
def _deferred_stop() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a flag. A second one ends the process at once."""
    stop = threading.Event()

    def request(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    previous = {
        number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
