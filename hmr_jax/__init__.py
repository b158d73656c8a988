"""The application: training, evaluation, prediction and the command line."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hmr_jax.predictor import Predictor

EXPORTS = ("glb", "bvh", "obj", "ply", "csv", "trc", "html")
"""The endings that `People.export` writes."""


def load(
    model: str | Path = "danet",
    *,
    body: str | Path = "",
    trunk: str | Path = "",
    detector: str | Path = "",
    refine: bool | None = None,
) -> "Predictor":
    """Load a trained model.

    Args:
        model: A shipped model's name, a model file, or a run's folder.
        body: The SMPL file that it was trained with, if not with the open body.
        trunk: Its frozen trunk's .safetensors file, in place of the download.
        detector: The person detector's .safetensors file, in place of the download.
        refine: Whether to fit each mesh to what the network saw. By default the model decides.
    """
    from hmr_jax.predictor import Predictor  # JAX is slow to import, and --help needs none.

    return Predictor(model, body, trunk, detector, refine)
