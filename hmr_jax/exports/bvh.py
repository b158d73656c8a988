"""BVH: one person's skeleton and motion."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from hmr_jax.exports.motion import Clock, Rig, children
from hmr_jax.people import People
from smpl_jax import joints

_ROTATIONS = "Zrotation Xrotation Yrotation"
_TIP = 0.08  # Metres of bone past a last joint, which only shows which way it points.


def bvh(person: People) -> bytes:
    """In metres."""
    rig, clock = Rig.of(person), Clock.of(person)
    rotations = Rotation.from_quat(clock.sample(rig.quaternions)[:, list(_depth_first(0))])
    angles = rotations.as_euler("ZXY", degrees=True, suppress_warnings=True)
    angles = np.unwrap(angles, period=360, axis=0).reshape(len(angles), -1)
    rows = [_numbers(row) for row in np.hstack([clock.sample(rig.root), angles])]
    header = ["MOTION", f"Frames: {len(rows)}", f"Frame Time: {1 / clock.rate:.9f}"]
    return "\n".join(["HIERARCHY", *_describe(0, rig.offsets), *header, *rows, ""]).encode()


def _depth_first(joint: int) -> Iterator[int]:
    yield joint
    for child in children(joint):
        yield from _depth_first(child)


def _describe(joint: int, offsets: np.ndarray) -> list[str]:
    channels = f"3 {_ROTATIONS}" if joint else f"6 Xposition Yposition Zposition {_ROTATIONS}"
    inside = [f"OFFSET {_numbers(offsets[joint])}", f"CHANNELS {channels}"]
    inside += [line for child in children(joint) for line in _describe(child, offsets)]
    if not children(joint):
        tip = _TIP * offsets[joint] / np.linalg.norm(offsets[joint])
        inside += _block("End Site", [f"OFFSET {_numbers(tip)}"])
    return _block(f"{'JOINT' if joint else 'ROOT'} {joints.SKELETON[joint]}", inside)


def _block(title: str, lines: list[str]) -> list[str]:
    return [title, "{", *(f"\t{line}" for line in lines), "}"]


def _numbers(values: np.ndarray) -> str:
    return " ".join(f"{value:.6f}" for value in values)
