"""`train` and `eval`: joins a config to its data, the trainer and the evaluator."""

import functools
import json
import logging
from pathlib import Path
from typing import Any

import cv2
import jax
from ml_collections import ConfigDict
from rich.console import Console
from rich.table import Table

from hmr_jax import devices, evaluation, pictures, runs, stages, training
from hmr_jax.checkpoints import Checkpoints
from hmr_jax.data import GENERATED, Data, parse_mix
from hmr_jax.model import Config, Model, choose
from hmr_jax.protocols import IN_MILLIMETRES, PROTOCOLS
from smpl_jax import InputError

_LOG = logging.getLogger(__name__)

_MEAN_FILE, _MEAN_SAMPLES = "training_mean.json", 1024


def train(settings: ConfigDict, workdir: Path) -> None:
    """Train or resume a run, then evaluate it."""
    config = settings.to_dict()
    devices.check_batch_size(config["batch_size"])
    model, plan = Model(config), stages.plan(config)
    data, protocol = Data(config, model), choose("protocol", config["protocol"], PROTOCOLS)
    needed = [(name, "train") for stage in plan for name in parse_mix(stage.data)]
    needed.append((protocol.dataset, protocol.split))
    # Generating people takes a while, so every other dataset gets its chance to fail first.
    for name, split in sorted(needed, key=lambda item: item[0] == GENERATED):
        data.split(name, split)

    preview = data.preview(data.split(protocol.dataset, protocol.split))
    training.train(
        config, model, workdir, lambda stage, steps: data.training(stage.data, steps), preview
    )
    (workdir / _MEAN_FILE).unlink(missing_ok=True)  # A later stage may have another mix.
    _report(config, model, workdir, config["protocol"], protocol.dataset)


def evaluate(workdir: Path, folder: Path | None, protocol: str | None, report: Path | None) -> None:
    """Score a run's newest checkpoint. A dataset implies its protocol, and the reverse."""
    config = dict(runs.read_config(workdir))
    config["batch_size"] += -config["batch_size"] % jax.device_count()
    model = Model(config)
    if model.body.fingerprint != config["body_fingerprint"]:
        raise InputError(
            f"{workdir} was trained with another body than {model.body.name} now is. Restore it."
        )
    if folder:
        dataset = str(folder.resolve())
        protocol = _protocol_for(Data(config, model).dataset(dataset).name, protocol, folder)
    else:
        protocol = protocol or config["protocol"]
        dataset = choose("protocol", protocol, PROTOCOLS).dataset
    result = _report(config, model, workdir, protocol, dataset)
    if report:
        runs.write_json(report, result)


def _protocol_for(dataset: str, wanted: str | None, folder: Path) -> str:
    fitting = {name: name for name, protocol in PROTOCOLS.items() if protocol.dataset == dataset}
    if not fitting:
        raise InputError(f"{folder} holds {dataset}, which has no protocol to be scored by.")
    return choose(f"protocol for {dataset}", wanted or next(iter(fitting)), fitting)


def _report(config: Config, model: Model, workdir: Path, name: str, dataset: str) -> dict[str, Any]:
    """Write report.json and predictions.png in the run, and print the table."""
    checkpoints, data, protocol = Checkpoints(workdir), Data(config, model), PROTOCOLS[name]
    if not checkpoints.step:
        raise InputError(f"{workdir} has no checkpoint yet. Train it first.")
    split = data.split(dataset, protocol.split)
    variables = devices.replicate(checkpoints.variables())
    predict = functools.partial(model.predict, variables, batch_size=config["batch_size"])
    mean = _training_mean(config, data, workdir)
    report = {
        "protocol": name,
        "dataset": protocol.dataset,
        "split": protocol.split,
        "step": checkpoints.step,
        **evaluation.evaluate(predict, data.evaluation(split), protocol, mean, model.body),
    }
    runs.write_json(workdir / "report.json", report)
    images, picture = data.preview(split), workdir / "predictions.png"
    sheet = pictures.sheet(images, predict(images), model.body)
    picture.write_bytes(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())
    _print_table(report)
    _LOG.info("Wrote %s and %s", workdir / "report.json", picture)
    return report


def _training_mean(config: Config, data: Data, workdir: Path) -> evaluation.MeanLabels:
    """Kept in the run, so that later evaluations do not need the training data."""
    if not (path := workdir / _MEAN_FILE).exists():
        steps = range(max(1, _MEAN_SAMPLES // config["batch_size"]))
        batches = data.training(stages.plan(config)[-1].data, steps, augmented=False)
        runs.write_json(path, evaluation.mean_labels(batches))
    return json.loads(path.read_text())


def _print_table(report: dict[str, Any]) -> None:
    table = Table("metric", "model", "mean pose")
    for name in report["metrics"]:
        style = "{:.1f} mm" if name in IN_MILLIMETRES else "{:.3f}"
        table.add_row(
            name, *(style.format(report[part][name]) for part in ("metrics", "mean_pose"))
        )
    _LOG.info("Protocol %(protocol)s, %(samples)d samples, step %(step)d", report)
    Console().print(table)
