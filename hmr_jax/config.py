"""Loads a config file and applies `--config.FIELD=VALUE` to it."""

import ast
import difflib
import importlib.resources
import math
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from smpl_jax import InputError

_PATHS = ("body", "data.root", "data.generated.backgrounds", "data.generated.prior")
_POSITIVE = (
    "max_steps",
    "batch_size",
    "accumulate",
    "log_every",
    "checkpoint_every",
    "count",
    "held_out",
    "size",
)


def load(spec: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """The config that `FILE[:PRESET]` or `METHOD[:PRESET]` names, with the overrides applied."""
    name, preset = _split(spec)
    path = Path(name)
    if not path.suffix:
        path = Path(str(importlib.resources.files("hmr_jax.configs") / f"{name}.py"))
    if not path.is_file() or "get_config" not in (module := runpy.run_path(str(path))):
        raise InputError(f"{name} is not a config. Give a file such as configs/danet.py, or danet.")
    config = module["get_config"](preset).lock()

    words = iter(overrides)
    for word in words:
        flag, equals, text = word.partition("=")
        if not flag.startswith("--config."):
            raise InputError(f"Unknown argument {word}. Set fields with --config.FIELD=VALUE.")
        _override(config, flag.removeprefix("--config."), text if equals else next(words, ""))
    for field, value in _fields(config).items():
        _check_range(field, value)
        if field in _PATHS and value:  # So that the run can be evaluated from any folder.
            config.update_from_flattened_dict({field: str(Path(value).expanduser().resolve())})
    return config


def run_name(spec: str) -> str:
    """The default name of a config's run: `danet`, or `danet_h36m` with a preset."""
    name, preset = _split(spec)
    return "_".join(filter(None, (Path(name).stem, preset)))


def _split(spec: str) -> tuple[str, str]:
    name, colon, preset = spec.rpartition(":")
    return (name, preset) if colon and not preset.endswith(".py") else (spec, "")


def _fields(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, ConfigDict)
        fields.update(_fields(value, f"{prefix}{key}.") if nested else {prefix + key: value})
    return fields


def _override(config: ConfigDict, field: str, text: str) -> None:
    fields = _fields(config)
    if field not in fields:
        close = [name for name in fields if name.endswith(f".{field}")]
        close = close or difflib.get_close_matches(field, fields, 1)
        hint = f"Did you mean {' or '.join(close)}?" if close else "See the config file for all."
        raise InputError(f"The config has no field {field}. {hint}")
    kind = type(fields[field])
    try:
        literal = text.capitalize() if kind is bool else text
        if (value := text if kind is str else ast.literal_eval(literal)) is None:
            raise ValueError
        config.update_from_flattened_dict({field: value})
    except (ValueError, SyntaxError, TypeError) as error:
        raise InputError(
            f"config.{field} cannot be {text!r}. Give a value like {fields[field]!r}."
        ) from error


def _check_range(field: str, value: Any) -> None:
    least = 1 if field.rpartition(".")[2] in _POSITIVE else 0
    if isinstance(value, int | float) and not least <= value < math.inf:
        raise InputError(f"config.{field} is {value}; it must be {least} or more.")
