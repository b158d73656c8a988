"""Scores a run's newest checkpoint, and writes and prints its report."""

import functools
import json
import logging
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from hmr_core import refining
from hmr_jax import devices, evaluation, files, model_files, pictures, stages
from hmr_jax.data import Data
from hmr_jax.model import Config, Model
from hmr_jax.protocols import IN_MILLIMETRES, PROTOCOLS

_LOG = logging.getLogger(__name__)

MEAN_FILE = "training_mean.json"
_MEAN_SAMPLES = 1024
_COLUMNS = {"metrics": "model", "refined": "refined", "mean_pose": "mean pose"}


def report(
    config: Config, model: Model, data: Data, workdir: Path, name: str, dataset: str
) -> dict[str, Any]:
    """Write report.json and predictions.png in the run, and print the table."""
    protocol, (stored, variables) = PROTOCOLS[name], model_files.read_run(workdir)
    split, variables = data.split(dataset, protocol.split), devices.replicate(variables)
    predict = functools.partial(model.predict, variables, batch_size=config["batch_size"])
    refine = None
    if config.get("refine"):
        refine = functools.partial(refining.refine, known=refining.knowledge(model.body))
    mean = _training_mean(config, data, workdir)
    result = {
        "protocol": name,
        "dataset": protocol.dataset,
        "split": protocol.split,
        "step": stored["step"],
        **evaluation.evaluate(predict, data.evaluation(split), protocol, mean, model.body, refine),
    }
    files.write_json(workdir / "report.json", result)
    images, picture = data.preview(split), workdir / "predictions.png"
    files.write_picture(picture, pictures.sheet(images, predict(images), model.body))
    _print_table(result)
    _LOG.info("Wrote %s and %s", workdir / "report.json", picture)
    return result


def _training_mean(config: Config, data: Data, workdir: Path) -> evaluation.MeanLabels:
    """Kept in the run, so that later evaluations do not need the training data."""
    if not (path := workdir / MEAN_FILE).exists():
        last = stages.plan(config)[-1]
        batches = data.plain(last, range(max(1, _MEAN_SAMPLES // last.batch_size)))
        files.write_json(path, evaluation.mean_labels(batches))
    return json.loads(path.read_text())


def _print_table(result: dict[str, Any]) -> None:
    parts = [part for part in _COLUMNS if part in result]
    table = Table("metric", *(_COLUMNS[part] for part in parts))
    for name in result["metrics"]:
        style = "{:.1f} mm" if name in IN_MILLIMETRES else "{:.3f}"
        table.add_row(name, *(style.format(result[part][name]) for part in parts))
    _LOG.info("Protocol %(protocol)s, %(samples)d samples, step %(step)d", result)
    Console().print(table)
