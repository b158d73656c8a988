"""A person's motion as animation programs want it: y up, and at evenly spaced times."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from hmr_jax.people import People
from smpl_jax import joints

Y_UP = np.array([1, -1, -1], np.float32)
"""Turns the camera's axes into x right, y up and z towards the camera."""

_SNAP = 0.05  # Of a frame. Containers round times, often to a millisecond.


class Rig(NamedTuple):
    """One track's skeleton and mesh at rest, and each row's local rotations and root position."""

    rest: Float[np.ndarray, "24 3"]
    vertices: Float[np.ndarray, "vertices 3"]
    quaternions: Float[np.ndarray, "n 24 4"]
    root: Float[np.ndarray, "n 3"]

    @classmethod
    def of(cls, person: People) -> "Rig":
        """From the rows of one track, which share a shape."""
        first = person[:1]
        unposed = dataclasses.replace(first, pose=0 * first.pose, translation=0 * first.translation)
        quaternions = Rotation.from_rotvec(person.pose.astype(float)).as_quat()
        turn = Rotation.from_matrix(np.diag(Y_UP))
        quaternions[:, 0] = (turn * Rotation.from_quat(quaternions[:, 0])).as_quat()
        # Of a quaternion's two signs, each takes the one nearer the row before.
        flips = np.sum(quaternions[1:] * quaternions[:-1], axis=-1, keepdims=True) < 0
        quaternions[1:] *= np.cumprod(np.where(flips, -1, 1), axis=0)
        return cls(unposed.joints[0], unposed.vertices[0], quaternions, person.joints[:, 0] * Y_UP)

    @property
    def offsets(self) -> Float[np.ndarray, "24 3"]:
        """From each joint's parent to it; zero for the root."""
        return self.rest - self.rest[[0, *joints.PARENTS[1:]]]


class Clock(NamedTuple):
    """Even times from a track's first row to its last, and where they fall between its rows."""

    rate: float
    times: Float[np.ndarray, " ticks"]
    places: Float[np.ndarray, " ticks"]
    in_gap: Bool[np.ndarray, " ticks"]

    @classmethod
    def of(cls, person: People) -> "Clock":
        """At the video's average rate. In a gap, the place stays at the last row before it."""
        rate = person.frame_rate or 30.0
        times = person.time[0] + np.arange(round(np.ptp(person.time) * rate) + 1) / rate
        frames = np.interp(times, person.time, person.frame)
        frames = np.where(abs(frames - frames.round()) < _SNAP, frames.round(), frames)
        places = np.interp(frames, person.frame, np.arange(len(person)))
        rows = places.astype(int)
        in_gap = (places > rows) & (np.diff(person.frame, append=0)[rows] > 1)
        return cls(rate, times, np.where(in_gap, rows, places), in_gap)

    def sample(self, values: Float[np.ndarray, "n ..."]) -> Float[np.ndarray, "ticks ..."]:
        """Interpolate the rows' values."""
        low, high = np.floor(self.places).astype(int), np.ceil(self.places).astype(int)
        return values[low] + ((self.places - low) * (values[high] - values[low]).T).T


def children(joint: int) -> list[int]:
    """The joints that hang from one."""
    return [child for child, parent in enumerate(joints.PARENTS) if parent == joint]
