"""The training loop. It takes any iterator of NumPy batches, and needs no TensorFlow."""

import collections
import contextlib
import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import jax
import numpy as np

from hmr_core.example import Example
from hmr_jax import devices, hosts, model_files, pictures, runs, stages
from hmr_jax.checkpoints import Checkpoint, Checkpoints
from hmr_jax.logs import Logs
from hmr_jax.model import Config, Model, Variables
from hmr_jax.train_step import Metrics, begin_stage, make_step

_LOG = logging.getLogger(__name__)
_STEPS_BETWEEN_POLLS, _STEPS_TO_TIME = 10, 50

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
    with runs.exclusive(workdir) if hosts.is_first() else contextlib.nullcontext():
        saved = Checkpoints(workdir)
        last = saved.newest()
        step = last.step if last else 0
        stamped = runs.checked_config(workdir, config, model.fingerprints, resuming=bool(last))
        hosts.wait("read the run")
        if hosts.is_first():
            saved.set_aside_after(step)
            runs.write_config(workdir, stamped)
        if step >= config["max_steps"]:
            _LOG.info("%s has finished. Raise --config.max_steps to continue it.", workdir)
        else:
            if last:
                _LOG.info("Resuming %s from step %d", workdir, step)
            last = last or Checkpoint(0, _first_variables(config, model), [])
            logs = Logs(workdir, step, config["max_steps"]) if hosts.is_first() else None
            with logs or contextlib.nullcontext(), _deferred_stop() as stop:
                loop = _Loop(config, model, saved, logs, stop, preview)
                for stage in stages.plan(config):
                    if last.step < stage.span.stop:
                        last = loop.finish_stage(stage, last, batches)
        hosts.wait("saved the run")


def _first_variables(config: Config, model: Model) -> Variables:
    if config["start_from"]:
        return model_files.starting_variables(config, model)
    return model.initialize(config["seed"])


@dataclasses.dataclass(frozen=True)
class _Loop:
    config: Config
    model: Model
    saved: Checkpoints
    logs: Logs | None
    stop: threading.Event
    preview: np.ndarray

    def finish_stage(self, stage: stages.Stage, last: Checkpoint, batches: Batches) -> Checkpoint:
        """Take the stage's steps from that checkpoint on."""
        # A program holds thousands of memory maps, and a few stages' would pass Linux's limit.
        jax.clear_caches()
        steps = range(last.step, stage.span.stop)
        state = begin_stage(stage, last.variables, self.config["seed"])
        if steps.start > stage.span.start:
            optimizer = jax.tree.unflatten(jax.tree.structure(state.optimizer), last.optimizer)
            state = state._replace(step=np.int32(steps.start), optimizer=optimizer)
        state, take_step = devices.replicate(state), make_step(self.model, stage)

        unread: collections.deque[tuple[int, Metrics]] = collections.deque()
        for before, batch in zip(steps, _paced(stage.name, batches(stage, steps)), strict=True):
            state, metrics = take_step(state, devices.shard(batch), self.model.constants)
            step, stopping = before + 1, self._stopping(before)
            showing = (
                step % self.config["checkpoint_every"] == 0 or step == self.config["max_steps"]
            )
            saving = showing or stopping or step == steps.stop
            # Metrics are read one step late, so that the device never waits for the host.
            unread.append((step, metrics))
            while len(unread) > (0 if saving else 1):
                self._record(stage, *unread.popleft())
            if saving:
                self.saved.save(devices.unreplicate(state))
            if stopping:
                _LOG.info("Saved step %d. The same command resumes from there.", step)
                raise KeyboardInterrupt
            if showing and self.logs:
                shown = self.model.predict(state.variables, self.preview, self.config["batch_size"])
                self.logs.picture(step, pictures.sheet(self.preview, shown, self.model.body))
        return Checkpoint(steps.stop, devices.unreplicate(state.variables), [])

    def _stopping(self, step: int) -> bool:
        """Hosts must stop at the same step, and asking them all holds up the devices."""
        is_due = jax.process_count() == 1 or step % _STEPS_BETWEEN_POLLS == 0
        return is_due and hosts.anyone(self.stop.is_set())

    def _record(self, stage: stages.Stage, step: int, metrics: Metrics) -> None:
        values = {name: float(value) for name, value in devices.unreplicate(metrics).items()}
        if not all(map(math.isfinite, values.values())):
            raise self.saved.diverged("The loss or its gradient is", step)
        if not self.logs:
            return
        self.logs.progress(step, stage.name, values["loss"])
        if step % self.config["log_every"] == 0 or step == self.config["max_steps"]:
            self.logs.scalars(step, stage.name, values)


def _paced(name: str, batches: Iterable[Example]) -> Iterator[Example]:
    """The batches, and then a word on the speed. The first step, which compiles, is left out."""
    count, waited, start, asked = 0, 0.0, 0.0, 0.0
    for count, batch in enumerate(batches):
        waited += time.perf_counter() - asked if count else 0
        yield batch
        asked = time.perf_counter()
        start = start or asked
    if count >= _STEPS_TO_TIME:
        rate, share = count / (asked - start), 100 * waited / (asked - start)
        _LOG.info("%s took %.1f steps a second, and waited %.1f%% for data", name, rate, share)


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
