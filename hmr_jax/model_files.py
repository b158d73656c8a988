"""Model files: a network's variables in safetensors, with a JSON header that describes them."""

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from hmr_jax import files, runs
from hmr_jax.model import Config, Model, Variables
from smpl_jax import InputError
from smpl_jax.errors import choose

FORMAT_VERSION = 1
SHIPPED = {path.stem: path for path in (Path(__file__).parent / "models").glob("*.safetensors")}

_LOG = logging.getLogger(__name__)
_KEY = "hmr_jax"
_LARGEST = 4096
# All that predicting needs. The rest of a config would give away the trainer's folders.
_REQUIRED = ("method", "model", "body", "body_fingerprint")
_OPTIONAL = ("description", "refine", "trunk_sha256", "step")


def read(model: str | Path) -> tuple[Config, Variables]:
    """The config and variables of a shipped model's name, a model file or a run's folder."""
    path = SHIPPED.get(str(model), Path(model))
    if path.is_dir():
        return read_run(path)
    if not path.is_file():
        raise InputError(
            f"No model called {model}. Give {' or '.join(SHIPPED)}, a model file or a run's folder."
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            config = json.loads(file.metadata()[_KEY])
            flat = {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118
        version = config["format_version"]
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged or is not a model file. Make one with `hmr-jax export`."
        ) from error
    if version != FORMAT_VERSION or not config.keys() >= set(_REQUIRED):
        raise InputError(f"{path} was written by a later release. Upgrade hmr-jax.")
    if any(isinstance(x, int | float) and x > _LARGEST for x in jax.tree.leaves(config["model"])):
        raise InputError(f"{path} describes a network with a size over the limit of {_LARGEST}.")
    return config, traverse_util.unflatten_dict(flat, sep="/")


def load(
    source: str | Path, body: str | Path, trunk: str | Path
) -> tuple[Model, Config, Variables]:
    """`read`, and the model that it describes. `body` and `trunk` replace the stored paths."""
    stored, variables = read(source)
    if stored["body"] and not body and not Path(source).is_dir():
        raise InputError(f"{source} was trained with {stored['body']}. Give that file as --body.")
    with _blaming(source):
        settings = stored["model"] | ({"trunk_weights": str(trunk)} if trunk else {})
        # Float32 whatever it was trained in, so that every machine gives the same answer.
        fields = {"body": str(body) or stored["body"], "model": settings, "precision": "float32"}
        model = Model({**stored, **fields})
        model.check_fingerprints(stored, source)
        _ = model.sizes  # It refuses a size that cannot work.
    return model, stored, variables


def check_variables(variables: Variables, model: Model, source: str | Path) -> None:
    """Refuse variables that are not those of the model."""
    with _blaming(source):
        _check_shapes(variables, model.shapes(), source)


@contextlib.contextmanager
def _blaming(source: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A header can put anything anywhere.
        raise InputError(
            f"{source} is damaged, or describes a network that this release lacks ({error}). "
            "Get it again, or upgrade hmr-jax."
        ) from error


def starting_variables(config: Config, model: Model) -> Variables:
    """A run's first variables: all of `start_from`'s, or those of the modules in `borrow`."""
    source = config["start_from"]
    stored, variables = read(source)
    model.check_fingerprints(stored, source)
    if not config["borrow"]:
        check_variables(variables, model, source)
        return variables
    own = model.initialize(config["seed"])
    pairs = [entry.partition("=")[::2] for entry in config["borrow"].split(",")]
    fresh = ", ".join(sorted(own["params"].keys() - dict(pairs).keys())) or "nothing"
    _LOG.info("Borrowing %s from %s; %s starts afresh", config["borrow"], source, fresh)
    for ours, theirs in pairs:
        choose("module to borrow", ours, own["params"])
        for kind in (kind for kind, modules in own.items() if ours in modules):
            wanted = traverse_util.flatten_dict({ours: own[kind][ours]})
            offered = traverse_util.flatten_dict(
                {ours: variables.get(kind, {}).get(theirs or ours)}
            )
            taken = traverse_util.unflatten_dict({k: offered[k] for k in wanted if k in offered})
            _check_shapes(taken, {ours: own[kind][ours]}, source)
            own[kind] |= taken
    return own


def _check_shapes(variables: Variables, wanted: Variables, source: str | Path) -> None:
    ours, theirs = (
        {name: np.shape(value) for name, value in traverse_util.flatten_dict(x, sep="/").items()}
        for x in (wanted, variables)
    )
    if odd := sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name)):
        raise InputError(
            f"{source} is another network than config.model describes: {odd[0]} is "
            f"{theirs.get(odd[0], 'absent')} there and {ours.get(odd[0], 'absent')} here. "
            "Use the preset that it was trained with."
        )


def write(path: Path, config: Config, variables: Variables, exactly: bool = False) -> None:
    """Write a model file. Unless `exactly`, matrices are float16, which costs no accuracy."""
    header = {field: config[field] for field in (*_REQUIRED, *_OPTIONAL) if field in config}
    header |= {"format_version": FORMAT_VERSION, "body": Path(config["body"]).name}
    flat = {
        name: np.ascontiguousarray(value, "f2" if not exactly and _can_halve(name, value) else "f4")
        for name, value in traverse_util.flatten_dict(variables, sep="/").items()
    }
    files.write_bytes(path, safetensors.numpy.save(flat, {_KEY: json.dumps(header)}))


def _can_halve(name: str, value: np.ndarray) -> bool:
    return name.startswith("params") and value.ndim > 1 and abs(value).max() < 6e4


def read_run(workdir: Path) -> tuple[Config, Variables]:
    """A run's config, with the `step` of its newest checkpoint, and that checkpoint's variables."""
    config = runs.read_config(workdir)
    from hmr_jax.checkpoints import Checkpoints  # It needs the train extra.

    if not (newest := Checkpoints(workdir).newest()):
        raise InputError(f"{workdir} has no checkpoint yet. Train it first.")
    return {**config, "step": newest.step}, newest.variables
