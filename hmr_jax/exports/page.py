"""One HTML file that shows the GLB in 3D, with nothing to install or fetch."""

import base64
import string
from html import escape
from pathlib import Path

import numpy as np

from hmr_jax.exports import gltf
from hmr_jax.exports.motion import Y_UP
from hmr_jax.people import People


def html(people: People, title: str) -> bytes:
    """It starts at the first person's first frame, from the camera's side."""
    folder, points = Path(__file__).parent, (people.joints * Y_UP).reshape(-1, 3)
    low, high = np.percentile(points, [2, 98], axis=0)
    radius = 1.6 * np.linalg.norm(high - low) + 1
    page = string.Template((folder / "page.html").read_text("utf-8")).substitute(
        title=escape(title),
        target=" ".join(f"{x:.3f}m" for x in (low + high) / 2),
        radius=f"{radius:.2f}",
        farthest=f"{3 * radius:.2f}",
        start=people.time.min(),
        end=people.time.max(),
        viewer=base64.b64encode((folder / "model-viewer.min.js").read_bytes()).decode(),
        model=base64.b64encode(gltf.glb(people)).decode(),
    )
    return page.encode(errors="replace")
