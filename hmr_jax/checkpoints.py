"""A run's Orbax checkpoints. They hold unreplicated arrays, so any number of devices can resume."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from hmr_jax.model import Variables
from hmr_jax.train_step import TrainState
from smpl_jax import InputError

FORMAT_VERSION = 1


class Checkpoints:
    """Keeps the newest three. A checkpoint appears whole or not at all."""

    def __init__(self, workdir: Path) -> None:
        self._folder = workdir.resolve() / "checkpoints"
        options = ocp.CheckpointManagerOptions(max_to_keep=3, enable_async_checkpointing=False)
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    @property
    def step(self) -> int:
        """The steps that the newest checkpoint has taken; 0 if there is none."""
        return self._manager.latest_step() or 0

    def save(self, state: TrainState) -> None:
        """Write the state, unless any of it is not finite."""
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise self.diverged("The weights are", int(state.step))
        items = ocp.args.Composite(
            variables=ocp.args.StandardSave(state.variables),
            optimizer=ocp.args.StandardSave(state.optimizer),
            metadata=ocp.args.JsonSave({"format_version": FORMAT_VERSION}),
        )
        self._manager.save(int(state.step), args=items)

    def variables(self) -> Variables:
        """The newest checkpoint's parameters and statistics."""
        return self._restore("variables", None)

    def optimizer(self, like: Any) -> Any:
        """The newest checkpoint's optimiser state, with the structure of `like`."""
        return self._restore("optimizer", like)

    def diverged(self, subject: str, step: int) -> FloatingPointError:
        """The error that ends a run whose numbers are no longer finite."""
        kept = f"The checkpoint of step {self.step} is kept" if self.step else "Nothing was saved"
        return FloatingPointError(
            f"{subject} not finite at step {step}. {kept}. "
            "Lower the learning rate, or check the data."
        )

    def _restore(self, item: str, like: Any) -> Any:
        where = self._folder / str(self.step)
        wanted = {item: ocp.args.StandardRestore(like), "metadata": ocp.args.JsonRestore()}
        try:
            restored = self._manager.restore(self.step, args=ocp.args.Composite(**wanted))
        except Exception as error:  # Orbax reports unreadable arrays as a plain Exception.
            raise InputError(f"{where} is damaged. Delete it to use the one before.") from error
        if restored["metadata"]["format_version"] != FORMAT_VERSION:
            raise InputError(f"{where} was written by a later release. Upgrade hmr-jax.")
        return restored[item]
