"""`train` and `eval`: joins a config to its data, the trainer and the evaluator."""

from pathlib import Path

import jax
from ml_collections import ConfigDict

from hmr_jax import devices, files, hosts, reports, runs, stages, training
from hmr_jax.data import GENERATED, Data
from hmr_jax.model import Config, Model
from hmr_jax.protocols import PROTOCOLS
from input_pipeline.datasets import fingerprint
from input_pipeline.sampling import parse_mix
from smpl_jax.errors import choose


def train(settings: ConfigDict, workdir: Path) -> None:
    """Train or resume a run, then evaluate it."""
    config: Config = settings.to_dict()
    devices.check_batch_size(config["batch_size"])
    model, plan = Model(config), stages.plan(config)
    for stage in plan:
        model.sizes_at(stage.image_size)  # A size that cannot work must not wait for its stage.
    data, protocol = Data(config, model), choose("protocol", config["protocol"], PROTOCOLS)
    needed = [(name, "train") for stage in plan for name in parse_mix(stage.data)]
    needed.append((protocol.dataset, protocol.split))
    # Generating people takes a while, so every other dataset gets its chance to fail first.
    for name, split in sorted(needed, key=lambda item: item[0] == GENERATED):
        data.split(name, split)

    mixed = sorted({name for name, split in needed if split == "train"})
    config = runs.with_datasets(config, {x: fingerprint(data.split(x, "train")) for x in mixed})
    preview = data.preview(data.split(protocol.dataset, protocol.split))
    training.train(config, model, workdir, data.training, preview)
    (workdir / reports.MEAN_FILE).unlink(missing_ok=True)  # A later stage may have another mix.
    hosts.wait("forgot the mean")
    reports.report(config, model, data, workdir, data.dataset(protocol.dataset), config["protocol"])


def evaluate(workdir: Path, folder: Path | None, protocol: str | None, report: Path | None) -> None:
    """Score a run's newest checkpoint. A dataset implies its protocol, and the reverse."""
    config = dict(runs.read_config(workdir))
    config["batch_size"] += -config["batch_size"] % jax.device_count()
    model = Model(config)
    model.check_fingerprints(config, workdir)
    data = Data(config, model)
    if folder:
        dataset = data.dataset(str(folder.resolve()))
    else:
        protocol = protocol or config["protocol"]
        dataset = data.dataset(choose("protocol", protocol, PROTOCOLS).dataset)
    result = reports.report(config, model, data, workdir, dataset, protocol)
    if report and hosts.is_first():
        files.write_json(report, result)
