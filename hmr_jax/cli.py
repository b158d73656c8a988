"""The command line. It imports nothing heavy until the arguments are known to be good."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hmr_jax
from hmr_jax import runtime

_BODY_HELP = "an SMPL file (default: the open body)"
_MODEL_HELP = "danet, dcgnet, a model file or a run's folder"
_TRUNK_HELP = "the trunk, in place of its download"


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one message and a non-zero status."""
    parser = _parser()
    args, overrides = parser.parse_known_args(argv)
    if overrides and args.command != "train":
        parser.error(f"unrecognised arguments: {' '.join(overrides)}")
    runtime.configure()
    _log_to_stdout()

    from smpl_jax import InputError

    try:
        args.overrides = overrides
        _join_hosts(args)
        args.run(args)
    except (InputError, FloatingPointError, OSError) as error:
        if _is_distributed(args):  # An orderly exit would wait for hosts that are still at work.
            print(f"Error: {error}", file=sys.stderr, flush=True)
            os._exit(1)
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        extra = "convert" if args.command == "convert" else "train"
        sys.exit(f'Error: {error}. Install the {extra} extra: pip install ".[{extra}]" in a clone.')
    except KeyboardInterrupt:
        sys.exit(130)


def _is_distributed(args: argparse.Namespace) -> bool:
    return bool(vars(args).get("distributed") or vars(args).get("coordinator"))


def _join_hosts(args: argparse.Namespace) -> None:
    if _is_distributed(args):
        from hmr_jax import hosts
        from smpl_jax import InputError

        try:
            hosts.join(args.coordinator, args.hosts, args.host)
        except ValueError as error:
            raise InputError(f"{error} Give --coordinator, --hosts and --host.") from error


def _predict(args: argparse.Namespace) -> None:
    from hmr_jax import predicting
    from hmr_jax.box_files import BoxFile

    sources = predicting.plan(args.inputs, args.out)
    boxes = BoxFile(args.boxes) if args.boxes else args.box
    predictor = hmr_jax.load(
        args.model, body=args.body, trunk=args.trunk, detector=args.detector, refine=args.refine
    )
    options = ("focal_length", "whole_image", "smooth", "uvi", "vertices", "exports")
    predicting.Job(predictor, boxes, **{name: vars(args)[name] for name in options}).run(sources)


def _fit(args: argparse.Namespace) -> None:
    from hmr_jax import fit_command, model

    fit_command.run(args.source, args.out, model.load_body(args.body))


def _train(args: argparse.Namespace) -> None:
    from hmr_jax import config

    settings = config.load(args.config, args.overrides)
    print(settings.description, flush=True)
    from hmr_jax import commands

    commands.train(settings, args.workdir or Path("runs", config.run_name(args.config)))


def _evaluate(args: argparse.Namespace) -> None:
    from hmr_jax import commands

    commands.evaluate(args.workdir, args.data, args.protocol, args.report)


def _export(args: argparse.Namespace) -> None:
    from hmr_jax import model_files

    model_files.write(args.out, *model_files.read_run(args.workdir))
    print(f"Wrote {args.out}: {args.out.stat().st_size / 1e6:.1f} MB")


def _convert(args: argparse.Namespace) -> None:
    from hmr_jax import converting

    converting.convert(args.name, args.source, args.out, args.body)
    print(f"Wrote {args.out}")


def _compare(args: argparse.Namespace) -> None:
    from rich.console import Console

    from hmr_jax import comparing

    Console(markup=False, width=1000).print(comparing.table(args.workdirs))


def _draw_adjacency(args: argparse.Namespace) -> None:
    from hmr_jax import adjacency_plot

    adjacency_plot.draw(args.model, args.out, args.body, args.trunk)
    print(f"Wrote {args.out}")


def _score(args: argparse.Namespace) -> None:
    from hmr_jax import files, scoring

    result = scoring.score(args.predictions, args.data, args.protocol, args.body)
    if args.report:
        files.write_json(args.report, result)


def _doctor(args: argparse.Namespace) -> None:
    from hmr_jax import doctor

    doctor.report(args.body)


def _prepare_data(args: argparse.Namespace) -> None:
    from hmr_jax import model
    from input_pipeline import conversion, sources
    from smpl_jax.errors import choose

    read, smpl = (
        choose("dataset", args.name, sources.SOURCES),
        Path(args.body) if args.body else None,
    )
    download = sources.Download(
        args.source, model.load_body(args.body), smpl, args.images, args.skip_damaged
    )
    conversion.convert(args.name, read, download, args.out)


def _check_data(args: argparse.Namespace) -> None:
    from hmr_jax import checking, model

    recovery = hmr_jax.load(trunk=args.trunk).recovery
    checking.check(args.dataset, model.load_body(args.body), recovery, args.out or args.dataset)


def _fit_data(args: argparse.Namespace) -> None:
    from hmr_jax import fitted_dataset, model

    hinters = [fitted_dataset.file_hinter(path) for path in args.hints]
    for name in args.model or ([] if args.hints else ["danet"]):
        hinters.append(fitted_dataset.model_hinter(hmr_jax.load(name, body=args.body).recovery))
    fitted_dataset.Fitted(args.source, model.load_body(args.body), hinters).write(args.out)


def _box(text: str) -> list[float]:
    try:
        x, y, width, height = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is not four numbers like 40,25,180,420") from None
    return [x, y, width, height]


def _formats(text: str) -> list[str]:
    formats = text.lower().replace(",", " ").split()
    if unknown := [name for name in formats if name not in hmr_jax.EXPORTS]:
        known = ", ".join(hmr_jax.EXPORTS)
        raise argparse.ArgumentTypeError(f"no format called {unknown[0]}; choose from {known}")
    return formats


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hmr-jax", description="3D human meshes from photos, in JAX.")
    commands = parser.add_subparsers(dest="command", required=True)
    for add in (_add_predict, _add_fit, _add_runs, _add_models, _add_data, _add_doctor):
        add(commands)
    return parser


def _add_predict(commands: Any) -> None:
    predict = commands.add_parser("predict", help="recover meshes from photos and videos")
    predict.set_defaults(run=_predict)
    predict.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="files or folders")
    predict.add_argument("--out", type=Path, required=True, help="the folder for the results")

    where = predict.add_argument_group("where people are (default: a detector finds everyone)")
    add = where.add_mutually_exclusive_group().add_argument
    add("--box", type=_box, action="append", metavar="X,Y,W,H", help="a person; may be repeated")
    add("--boxes", type=Path, metavar="JSON", help="boxes, or OpenPose's or COCO's annotations")
    add("--whole-image", action="store_true", help="one person fills each picture")

    add = predict.add_argument_group("results").add_argument
    formats = {"metavar": "FORMAT,...", "help": f"any of {','.join(hmr_jax.EXPORTS)}"}
    add("--export", dest="exports", type=_formats, action="extend", default=[], **formats)
    add("--focal-length", type=float, metavar="PIXELS", help="default: from EXIF, or the diagonal")
    add("--no-smooth", dest="smooth", action="store_false", help="leave a video's motion raw")
    add("--vertices", action="store_true", help="put vertices in a video's .npz too")
    add("--uvi", action="store_true", help="keep and draw the network's UVI maps")

    add = predict.add_argument_group("models").add_argument
    add("--model", default="danet", help=_MODEL_HELP)
    add(
        "--refine",
        action=argparse.BooleanOptionalAction,
        help="fit each mesh to what the network saw (default: as the model says)",
    )
    add("--trunk", default="", metavar="FILE", help=_TRUNK_HELP)
    add("--detector", default="", metavar="FILE", help="the detector, in place of its download")
    add("--body", default="", metavar="FILE", help=_BODY_HELP)


def _add_fit(commands: Any) -> None:
    fit = commands.add_parser("fit", help="fit bodies to keypoints, joints or vertices")
    fit.set_defaults(run=_fit)
    fit.add_argument("source", type=Path, help="an .npz with keypoints_2d, joints or vertices")
    fit.add_argument("--out", type=Path, required=True, help="the .npz file to write")
    fit.add_argument("--body", default="", help=_BODY_HELP)


def _add_runs(commands: Any) -> None:
    train = commands.add_parser(
        "train",
        help="train a model, or resume its run",
        epilog="Any field can be set with --config.FIELD=VALUE, as in --config.batch_size=32.",
        allow_abbrev=False,
    )
    train.set_defaults(run=_train)
    train.add_argument("--config", required=True, help="a file or method, with an optional :PRESET")
    train.add_argument(
        "--workdir", type=Path, help="the run's folder (default: runs/CONFIG_PRESET)"
    )

    evaluate = commands.add_parser("eval", help="score a run's newest checkpoint")
    evaluate.set_defaults(run=_evaluate)
    evaluate.add_argument("--workdir", type=Path, required=True, help="the run's folder")
    evaluate.add_argument("--data", type=Path, help="a prepared dataset (default: the protocol's)")
    evaluate.add_argument("--protocol", help="what to score (default: the data's, or the run's)")
    evaluate.add_argument("--report", type=Path, help="also write the report to this file")

    for command in (train, evaluate):
        add = command.add_argument_group("several hosts, each running this command").add_argument
        add("--distributed", action="store_true", help="find the others through Slurm or a TPU VM")
        add("--coordinator", metavar="ADDRESS:PORT", help="or else: where the first host listens")
        add("--hosts", type=int, metavar="N", help="how many there are")
        add("--host", type=int, metavar="I", help="this one's number, from 0")

    score = commands.add_parser("score", help="score another method's predictions")
    score.set_defaults(run=_score)
    score.add_argument("predictions", type=Path, help="an .npz with keypoints or vertices")
    score.add_argument("--data", type=Path, required=True, help="a prepared dataset")
    score.add_argument("--protocol", help="what to score (default: the data's first)")
    score.add_argument("--report", type=Path, help="write the report to this file")
    score.add_argument("--body", default="", help=_BODY_HELP)

    compare = commands.add_parser("compare", help="put finished runs' scores in one table")
    compare.set_defaults(run=_compare)
    compare.add_argument("workdirs", type=Path, nargs="+", metavar="RUN", help="a run's folder")


def _add_models(commands: Any) -> None:
    export = commands.add_parser("export", help="write a run's newest weights as a model file")
    export.set_defaults(run=_export)
    export.add_argument("--workdir", type=Path, required=True, help="the run's folder")
    export.add_argument("--out", type=Path, required=True, help="the .safetensors file to write")

    convert = commands.add_parser("convert", help="convert a released PyTorch checkpoint")
    convert.set_defaults(run=_convert)
    convert.add_argument("name", choices=("spin", "graphcmr", "hrnet"), help="whose it is")
    convert.add_argument("source", type=Path, help="the .pt or .pth file")
    convert.add_argument("--out", type=Path, required=True, help="the .safetensors file to write")
    convert.add_argument("--body", default="", help="SMPL's neutral model; not needed for hrnet")

    draw = commands.add_parser("adjacency", help="draw DC-GNet's learnt adjacency matrices")
    draw.set_defaults(run=_draw_adjacency)
    draw.add_argument("model", help=_MODEL_HELP)
    draw.add_argument("--out", type=Path, required=True, help="the .png, .svg or .pdf to write")
    draw.add_argument("--body", default="", help=_BODY_HELP)
    draw.add_argument("--trunk", default="", metavar="FILE", help=_TRUNK_HELP)


def _add_data(commands: Any) -> None:
    data = commands.add_parser("data", help="work with datasets")
    actions = data.add_subparsers(dest="action", required=True)
    prepare = actions.add_parser("prepare", help="convert a download into a TFDS dataset")
    prepare.set_defaults(run=_prepare_data)
    prepare.add_argument(
        "name", help="h36m, up3d, mpi_inf_3dhp, 3dpw, coco, mpii, lsp, lspet or spin_npz"
    )
    prepare.add_argument("source", type=Path, help="the unpacked download")
    prepare.add_argument("--out", type=Path, required=True, help="the folder to create")
    prepare.add_argument("--body", default="", help=_BODY_HELP)
    prepare.add_argument("--images", type=Path, help="the photos, if not in their usual place")
    prepare.add_argument(
        "--skip-damaged", action="store_true", help="leave out Human3.6M's partly wrong sequences"
    )

    check = actions.add_parser("check", help="look for faults in a prepared dataset's labels")
    check.set_defaults(run=_check_data)
    check.add_argument("dataset", type=Path, help="a prepared dataset")
    check.add_argument("--out", type=Path, help="the folder for the sheets (default: the dataset)")
    check.add_argument("--body", default="", help=_BODY_HELP)
    check.add_argument("--trunk", default="", metavar="FILE", help=_TRUNK_HELP)

    fit = actions.add_parser("fit", help="label a dataset's training photos with fitted bodies")
    fit.set_defaults(run=_fit_data)
    fit.add_argument("source", type=Path, help="a prepared dataset with 2D keypoints")
    fit.add_argument("--out", type=Path, required=True, help="the folder to create")
    fit.add_argument(
        "--model", action="append", default=[], help="a model that suggests depth (default: danet)"
    )
    fit.add_argument(
        "--hints", type=Path, action="append", default=[], help="a file that suggests depth"
    )
    fit.add_argument("--body", default="", help=_BODY_HELP)


def _add_doctor(commands: Any) -> None:
    doctor = commands.add_parser("doctor", help="list devices, versions and assets")
    doctor.set_defaults(run=_doctor)
    doctor.add_argument("--body", default="", help="an SMPL file to check, with those beside it")


def _log_to_stdout() -> None:
    for package in ("hmr_jax", "input_pipeline"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
        logger.setLevel(logging.INFO)
