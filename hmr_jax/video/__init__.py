"""Videos: who is who in them, smooth motion, and writing them."""

from pathlib import Path

ENDINGS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".mpg", ".mpeg", ".wmv", ".gif")


def is_video(path: Path) -> bool:
    """By its ending."""
    return path.suffix.lower() in ENDINGS
