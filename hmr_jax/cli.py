"""The command line. It imports nothing heavy until the arguments are known to be good."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from hmr_jax import runtime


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
        _dispatch(args, overrides)
    except (InputError, FloatingPointError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f'Error: {error}. Install the train extra: pip install ".[train]" in a clone.')
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(args: argparse.Namespace, overrides: list[str]) -> None:
    if args.command == "data":
        from hmr_jax import data

        data.prepare(args.name, args.source, args.out)
    elif args.command == "train":
        from hmr_jax import config

        settings = config.load(args.config, overrides)
        print(settings.description, flush=True)
        from hmr_jax import commands

        commands.train(settings, args.workdir or Path("runs", config.run_name(args.config)))
    else:
        from hmr_jax import commands

        commands.evaluate(args.workdir, args.data, args.protocol, args.report)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hmr-jax", description="3D human meshes from photos, in JAX.")
    commands = parser.add_subparsers(dest="command", required=True)

    train = commands.add_parser(
        "train",
        help="train a model, or resume its run",
        epilog="Any field can be set with --config.FIELD=VALUE, as in --config.batch_size=32.",
        allow_abbrev=False,
    )
    train.add_argument("--config", required=True, help="a file or method, with an optional :PRESET")
    train.add_argument(
        "--workdir", type=Path, help="the run's folder (default: runs/CONFIG_PRESET)"
    )

    evaluate = commands.add_parser("eval", help="score a run's newest checkpoint")
    evaluate.add_argument("--workdir", type=Path, required=True, help="the run's folder")
    evaluate.add_argument("--data", type=Path, help="a prepared dataset (default: the protocol's)")
    evaluate.add_argument("--protocol", help="what to score (default: the data's, or the run's)")
    evaluate.add_argument("--report", type=Path, help="also write the report to this file")

    data = commands.add_parser("data", help="work with datasets")
    actions = data.add_subparsers(dest="action", required=True)
    prepare = actions.add_parser("prepare", help="convert a download into a TFDS dataset")
    prepare.add_argument("name", help="lsp or lspet")
    prepare.add_argument("source", type=Path, help="the unpacked download")
    prepare.add_argument("--out", type=Path, required=True, help="the folder to create")
    return parser


def _log_to_stdout() -> None:
    for package in ("hmr_jax", "input_pipeline"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
        logger.setLevel(logging.INFO)
