"""Where training reports: metrics.jsonl, TensorBoard and a progress bar."""

import json
import sys
import time
from pathlib import Path
from typing import Self

import numpy as np
import tensorboardX
from rich import progress

from hmr_jax import files

_SECONDS_BETWEEN_LINES = 30


class Logs:
    """Opened at the step a run starts from, after which anything logged earlier is void."""

    def __init__(self, workdir: Path, step: int, last_step: int) -> None:
        path = workdir / "metrics.jsonl"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        whole = (line for line in lines if line.endswith("\n"))
        kept = "".join(line for line in whole if json.loads(line)["step"] <= step)
        files.write_bytes(path, kept.encode())
        self._file = path.open("a", buffering=1)
        self._board = tensorboardX.SummaryWriter(str(workdir), purge_step=step + 1)
        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        self._task = self._bar.add_task("compiling", total=last_step, completed=step)
        self._last_step, self._last_line = last_step, -np.inf

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
        self._board.close()
        self._file.close()

    def progress(self, step: int, stage: str, loss: float) -> None:
        """Move the bar, or print an occasional line where there is no terminal to draw it."""
        status = f"{stage}, loss {loss:.3f}"
        self._bar.update(self._task, completed=step, description=status)
        if not sys.stdout.isatty() and time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            print(f"Step {step} of {self._last_step}: {status}", flush=True)

    def scalars(self, step: int, stage: str, metrics: dict[str, float]) -> None:
        """Record a step's numbers."""
        self._file.write(json.dumps({"step": step, "stage": stage, **metrics}) + "\n")
        for name, value in metrics.items():
            self._board.add_scalar(name, value, step)

    def picture(self, step: int, image: np.ndarray) -> None:
        """Record a sheet of predictions."""
        self._board.add_image("predictions", image, step, dataformats="HWC")
