"""A run's Orbax checkpoints. They hold unreplicated arrays, so any number of devices can resume."""

import logging
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from hmr_jax import hosts
from hmr_jax.model import Variables
from hmr_jax.train_step import TrainState
from smpl_jax import InputError

FORMAT_VERSION = 1

_LOG = logging.getLogger(__name__)
_KEPT = 3


class Checkpoint(NamedTuple):
    """What is saved. The optimiser's arrays are in the order of its tree's leaves."""

    step: int
    variables: Variables
    optimizer: list[np.ndarray]


class Checkpoints:
    """Keeps the newest three. One appears whole or not at all, and is checked when it is read."""

    def __init__(self, workdir: Path) -> None:
        self._folder = workdir.resolve() / "checkpoints"
        # Each host has every array, so none waits for another.
        own = jax.process_index()
        alone = ocp.options.MultiprocessingOptions(own, {own}, f"host{own}")
        handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
        self._checkpointer = ocp.Checkpointer(handler, multiprocessing_options=alone)

    def steps(self) -> list[int]:
        """Of those that were written to the end, the newest first."""
        names = (path.name for path in self._folder.glob("*"))
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def newest(self) -> Checkpoint | None:
        """The newest one that is not damaged; none if there is none at all."""
        for step in self.steps():
            if found := self._read(step):
                return found
            _LOG.warning("%s is damaged. Trying the one before.", self._folder / str(step))
        if self.steps():
            raise InputError(f"All of {self._folder} is damaged. Restore it, or train afresh.")
        return None

    def set_aside_after(self, step: int) -> None:
        """Rename the damaged ones that a run has had to go back past."""
        for later in (each for each in self.steps() if each > step):
            shutil.rmtree(aside := self._folder / f"{later}.damaged", ignore_errors=True)
            (self._folder / str(later)).rename(aside)

    def save(self, state: TrainState) -> None:
        """Write the state, unless any of it is not finite. Only then are old ones deleted."""
        step, arrays = int(state.step), (state.variables, jax.tree.leaves(state.optimizer))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(arrays)):
            raise self.diverged("The weights are", step)
        if not hosts.is_first():
            return
        content: dict[str, Any] = {"variables": arrays[0], "optimizer": arrays[1]}
        content |= {"checksum": _checksum(content), "format_version": FORMAT_VERSION}
        scratch = self._folder / "incomplete"
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            _check_room(self._folder, arrays)
            self._checkpointer.save(scratch / str(step), content)
            (scratch / str(step)).rename(self._folder / str(step))
        except Exception as error:  # Orbax reports a full disk in several ways.
            reason = str(error).partition(" [")[0]
            raise OSError(
                f"Step {step} cannot be saved in {self._folder} ({reason}). {self._kept()}. "
                "Free some space, and run the same command."
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        for old in self.steps()[_KEPT:]:
            shutil.rmtree((self._folder / str(old)).rename(scratch))

    def diverged(self, subject: str, step: int) -> FloatingPointError:
        """The error that ends a run whose numbers are no longer finite."""
        return FloatingPointError(
            f"{subject} not finite at step {step}. {self._kept()}. "
            "Lower the learning rate, or check the data."
        )

    def _kept(self) -> str:
        steps = self.steps()
        return f"The checkpoint of step {steps[0]} is kept" if steps else "Nothing was saved"

    def _read(self, step: int) -> Checkpoint | None:
        try:
            content = self._checkpointer.restore(self._folder / str(step))
            version, checksum = content.pop("format_version"), content.pop("checksum", None)
        except Exception:  # Orbax reports unreadable arrays as a plain Exception.
            return None
        if version != FORMAT_VERSION:
            raise InputError(f"{self._folder} was written by a later release. Upgrade hmr-jax.")
        return Checkpoint(step, **content) if checksum == _checksum(content) else None


def _check_room(folder: Path, tree: Any) -> None:
    """By a trial write, which quotas bind too. Orbax would fail with a traceback for each array."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        file.writelines(bytes(leaf.nbytes) for leaf in jax.tree.leaves(tree))


def _checksum(tree: Any) -> int:
    total = 0
    for leaf in jax.tree.leaves(tree):
        total = zlib.crc32(np.asarray(leaf).tobytes(), total)
    return total
