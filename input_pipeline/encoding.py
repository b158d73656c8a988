"""How a stored example's two pictures are compressed."""

from typing import Any

import cv2
import numpy as np

from hmr_core.example import Example

ENCODINGS = {"image": "jpeg", "uvi": "png"}


def encode_images(example: Example) -> Example:
    """The example with bytes for pictures. A copied JPEG is not compressed again."""
    pictures = {field: getattr(example, field) for field in ENCODINGS}
    raw = {field: rgb for field, rgb in pictures.items() if not isinstance(rgb, bytes)}
    return example._replace(**{field: _encode(rgb, ENCODINGS[field]) for field, rgb in raw.items()})


def decode_images(example: Example) -> Example:
    """The inverse of `encode_images`."""
    return example._replace(image=_decode(example.image), uvi=_decode(example.uvi))


def _decode(content: Any) -> Any:
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)


def _encode(rgb: np.ndarray, encoding: str) -> Any:
    return cv2.imencode(f".{encoding}", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
