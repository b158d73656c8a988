"""What an extractor gives, and the one convention in which every mesh leaves a network."""

from typing import NamedTuple

from jaxtyping import Array, Float

from smpl_jax import Posed


class Shot(NamedTuple):
    """A mesh measured from its root joint, and its weak-perspective camera."""

    mesh: Posed
    camera: Float[Array, "b 3"]


class Extraction(NamedTuple):
    """An extractor's mesh and parameters. `posed` is the parameters' mesh, if that is another."""

    shot: Shot
    matrices: Float[Array, "b 24 3 3"]
    betas: Float[Array, "b 10"]
    posed: Posed | None = None


def rooted(mesh: Posed, camera: Float[Array, "b 3"]) -> Shot:
    """Move the origin to the root joint. The mesh's picture stays where it is."""
    root = mesh.joints[:, :1]
    return Shot(Posed(*(points - root for points in mesh)), camera.at[:, 1:].add(root[:, 0, :2]))
