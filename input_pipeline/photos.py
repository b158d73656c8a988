"""Reads photos as a viewer shows them."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps

from smpl_jax import InputError

ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif")

# Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF", "HEIF")
_FILM_DIAGONAL = np.hypot(36, 24)

pillow_heif.register_heif_opener()


class Photo(NamedTuple):
    """A picture as a viewer shows it, and its focal length in pixels if its EXIF data has one."""

    rgb: UInt8[np.ndarray, "height width 3"]
    focal_length: float | None = None


def find_files(folder: Path, endings: Sequence[str] = ENDINGS) -> list[Path]:
    """The files below a folder that have one of the endings, leaving out hidden ones."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in endings)
    shown = (path for path in found if "/." not in f"/{path.relative_to(folder).as_posix()}")
    return sorted(path for path in shown if not path.is_dir())


def read_photo(path: Path) -> Photo:
    """The photo upright, and on white where it is transparent."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_FORMATS) as image,
        ):
            exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
            ImageOps.exif_transpose(image, in_place=True)
            rgb = _rgb(image)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has over 178 megapixels. Save a smaller copy.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path} is missing, cut off or not a picture. Get it again, or save it as JPEG or PNG."
        ) from error
    on_film = exif.get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not (isinstance(on_film, int) and on_film > 0):
        return Photo(rgb)
    return Photo(rgb, float(on_film * np.hypot(*rgb.shape[:2]) / _FILM_DIAGONAL))


def _rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):  # Pillow would clip these to a byte, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
