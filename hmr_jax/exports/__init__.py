"""Writes people for other programs. docs/exporting.md describes each format."""

from collections.abc import Iterator
from pathlib import Path

from hmr_jax import EXPORTS, files
from hmr_jax.exports import bvh, gltf, meshes, page, tables
from hmr_jax.people import People
from smpl_jax import InputError


def write(people: People, path: Path) -> list[Path]:
    """Write the format that the ending names, and return the files."""
    if (ending := path.suffix[1:].lower()) not in EXPORTS:
        raise InputError(f"Cannot write {path}. End its name with one of {', '.join(EXPORTS)}.")
    if not len(people):
        raise InputError(f"There is nobody to write to {path}.")
    written = []
    for name, content in _contents(people, path, ending):
        files.write_bytes(name, content)
        written.append(name)
    return written


def _contents(people: People, path: Path, ending: str) -> Iterator[tuple[Path, bytes]]:
    whole = {"glb": gltf.glb, "csv": tables.csv, "html": lambda x: page.html(x, path.stem)}
    if ending in whole:
        yield path, whole[ending](people)
        return
    for track, person in people.tracks():
        own = path.with_name(f"{path.stem}.{track}{path.suffix}")
        if ending == "bvh":
            yield own, bvh.bvh(person)
        elif ending == "trc":
            yield own, tables.trc(person, own.name)
        else:
            for frame, content in zip(person.frame, meshes.meshes(person, ending), strict=True):
                numbered = own.with_suffix("") / f"{frame:06}{path.suffix}"
                yield numbered if people.frame_rate else own, content
