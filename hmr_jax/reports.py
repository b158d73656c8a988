"""Scores a run's newest checkpoint, and writes and prints its report."""

import dataclasses
import functools
import json
import logging
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from hmr_core import progress, refining
from hmr_jax import devices, evaluation, files, hosts, model_files, pictures, stages
from hmr_jax.data import Data
from hmr_jax.model import Config, Model, load_regressor
from hmr_jax.protocols import IN_MILLIMETRES, PROTOCOLS, Protocol
from input_pipeline import datasets
from input_pipeline.datasets import Dataset
from smpl_jax import InputError
from smpl_jax.errors import choose

_LOG = logging.getLogger(__name__)

MEAN_FILE = "training_mean.json"
_MEAN_SAMPLES = 1024
_COLUMNS = {
    "extractor": "extractor",
    "metrics": "model",
    "refined": "refined",
    "mean_pose": "mean pose",
}


def report(
    config: Config, model: Model, data: Data, workdir: Path, dataset: Dataset, wanted: str | None
) -> dict[str, Any]:
    """Write report.json, errors.npz and predictions.png in the run, and print the table."""
    name, protocol = protocol_for(dataset, wanted)
    stored, variables = model_files.read_run(workdir)
    split, variables = dataset.split(protocol.split, model.body), devices.replicate(variables)
    predict = functools.partial(model.predict, variables, batch_size=config["batch_size"])
    refine, regressor = None, load_regressor(config["body"], model.body)
    if config.get("refine"):
        refine = functools.partial(refining.refine, known=refining.knowledge(model.body))
    mean, rows = _training_mean(config, data, workdir), hosts.own_rows(len(split))
    count = -(-len(rows) // config["batch_size"])
    batches = progress.shown(data.evaluation(split, rows), "Evaluating", count)
    scores = evaluation.evaluate(predict, batches, protocol, mean, model.body, refine, regressor)
    scores, names = hosts.gather(scores, len(split)), datasets.names(split)

    facts = {"protocol": name, **protocol.describe(regressor is not None), "step": stored["step"]}
    result = announce(facts | evaluation.summarize(scores, protocol, names), protocol)
    if not hosts.is_first():
        return result
    files.write_json(workdir / "report.json", result)
    files.write_arrays(workdir / "errors.npz", {"names": names, **scores["metrics"]})
    images, picture = data.preview(split), workdir / "predictions.png"
    files.write_picture(picture, pictures.sheet(images, predict(images), model.body))
    _LOG.info("Wrote %s and %s", workdir / "report.json", picture)
    return result


def protocol_for(dataset: Dataset, wanted: str | None) -> tuple[str, Protocol]:
    """The protocol of that name, or the dataset's first."""
    if dataset.name == "spin_npz":  # A file of SPIN's is one protocol's test set, whole.
        fitting = {
            k: dataclasses.replace(x, split="test", groups="")
            for k, x in PROTOCOLS.items()
            if x.regressed
        }
    else:
        fitting = {k: x for k, x in PROTOCOLS.items() if x.dataset == dataset.name}
        wanted = wanted or next(iter(fitting), None)
    if not fitting:
        raise InputError(f"{dataset.folder} holds {dataset.name}, which has no protocol.")
    if not wanted:
        raise InputError(f"Say which --protocol {dataset.folder} is for: {', '.join(fitting)}.")
    return wanted, choose(f"protocol for {dataset.name}", wanted, fitting)


def announce(result: dict[str, Any], protocol: Protocol) -> dict[str, Any]:
    """Print the report, and return it with the reasons why it is not the published protocol."""
    warnings = []
    if protocol.samples not in (0, result["samples"]):
        warnings.append(f"The protocol has {protocol.samples} samples, not {result['samples']}.")
    if protocol.regressed and result["regressor"] == protocol.describe(False)["regressor"]:
        warnings.append("Published scores need SMPL, with J_regressor_h36m.npy beside it.")

    _LOG.info("Protocol %(protocol)s, %(samples)d samples", result)
    columns = {title: result[part] for part, title in _COLUMNS.items() if part in result}
    _print_table(result.get(f"by_{protocol.groups}", {}) | columns, list(result["metrics"]))
    for warning in warnings:
        _LOG.warning("Warning: %s", warning)
    return result | {"warnings": warnings}


def _training_mean(config: Config, data: Data, workdir: Path) -> evaluation.MeanLabels:
    """Kept in the run, so that later evaluations do not need the training data."""
    if (path := workdir / MEAN_FILE).exists():
        return json.loads(path.read_text())
    last = stages.plan(config)[-1]
    mean = evaluation.mean_labels(data.plain(last, range(max(1, _MEAN_SAMPLES // last.batch_size))))
    if hosts.is_first():
        files.write_json(path, mean)
    return mean


def _print_table(rows: dict[str, dict[str, float]], metrics: list[str]) -> None:
    table = Table("", *(f"{name}, mm" if name in IN_MILLIMETRES else name for name in metrics))
    for title, values in rows.items():
        table.add_row(title, *(f"{values[k]:.{1 if k in IN_MILLIMETRES else 3}f}" for k in metrics))
    Console(markup=False).print(table)
