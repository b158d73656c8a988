"""OBJ and PLY: one posed mesh a file."""

from collections.abc import Iterator

import trimesh

from hmr_jax.exports.motion import Y_UP
from hmr_jax.people import People


def meshes(person: People, ending: str) -> Iterator[bytes]:
    """A file's content for each row. Vertices keep the body's order."""
    for vertices in person.each_mesh():
        mesh = trimesh.Trimesh(vertices * Y_UP, person.faces, process=False)
        content = mesh.export(file_type=ending)
        yield content if isinstance(content, bytes) else str(content).encode()
