"""Reads BVH motion and retargets it to the 24-joint skeleton."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from smpl_jax.errors import InputError
from smpl_jax.joints import PARENTS, SKELETON

COLLAR_SHARE = 0.2  # Of the arm's swing. Without it, shoulders look square when arms hang.
_LARGEST, _MOST_ROTATIONS = 64 << 20, 10_000_000


class Motion(NamedTuple):
    """A clip on its own skeleton. Rotations are global, and identity in the rest pose."""

    names: list[str]
    parents: list[int]
    rest: Float[np.ndarray, "joints 3"]
    rotations: list[Rotation]


def read(path: Path) -> Motion:
    """Parse a BVH file, dropping its translations."""
    try:
        if path.stat().st_size > _LARGEST:
            raise ValueError(f"it is over the limit of {_LARGEST >> 20} MiB")
        hierarchy, motion = re.split(r"\bMOTION\b", path.read_text("latin1"))
        names, parents, offsets, channels = _parse_hierarchy(hierarchy)
        words = motion.replace(":", " ").split()
        frames = np.array(words[5:], float).reshape(int(words[1]), sum(map(len, channels)))
        if not frames.size or not np.isfinite([frames.sum(), np.sum(offsets)]).all():
            raise ValueError("it has no motion, or values that are not finite")
        if len(frames) * len(names) > _MOST_ROTATIONS:
            raise ValueError(f"its joints and frames are over the limit of {_MOST_ROTATIONS:,}")
        columns = np.split(frames, np.cumsum([len(own) for own in channels])[:-1], axis=1)
        rest, rotations = np.array(offsets), list[Rotation]()
        for joint, parent in enumerate(parents):
            rotation = rotations[parent] if parent >= 0 else Rotation.identity(len(frames))
            for channel, degrees in zip(channels[joint], columns[joint].T, strict=True):
                if channel.lower().endswith("rotation"):
                    rotation = rotation * Rotation.from_euler(channel[0], degrees[:, None], True)
            rotations.append(rotation)
            rest[joint] += rest[parent] if parent >= 0 else 0
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, IndexError, StopIteration) as error:
        raise InputError(f"{path} is not a whole BVH file ({error}). Export it again.") from error
    return Motion(names, parents, rest, rotations)


def retarget(motion: Motion, rest: Float[np.ndarray, "24 3"]) -> Float[np.ndarray, "frames 24 3"]:
    """Axis-angle poses in which a body with these rest joints points its limbs as the clip does.

    The clip's rest pose must be upright along y and face +z; its arms may hang or be level.
    Only the hands, feet and head are found by name, and the rest from the hierarchy.
    """
    at = dict(zip(SKELETON, rest, strict=True))
    head = _chain(motion, "head")
    arms = {side: _chain(motion, f"({side}|{side[0]})(hand|wrist)") for side in ("left", "right")}
    legs = {side: _chain(motion, f"({side}|{side[0]})(foot|ankle)") for side in ("left", "right")}
    if motion.rest[arms["left"][0], 0] <= motion.rest[arms["right"][0], 0] or (
        np.argmax(motion.rest[head[0]] - motion.rest[legs["left"][0]]) != 1
    ):
        raise InputError("Its rest pose is not y-up and facing +z. Export it with those axes.")

    def common(chains: dict[str, list[int]]) -> Rotation:
        return motion.rotations[next(j for j in chains["left"] if j in chains["right"])]

    pelvis, chest, skull = common(legs), common(arms), motion.rotations[head[0]]
    turns = {
        "pelvis": pelvis,
        "spine1": _between(pelvis, chest, 1 / 3),
        "spine2": _between(pelvis, chest, 2 / 3),
        "spine3": chest,
        "neck": _between(chest, skull, 1 / 2),
        "head": skull,
    }
    for chains, kinds in ((arms, "wrist elbow shoulder"), (legs, "ankle knee hip")):
        for side, chain in chains.items():
            names = [f"{side}_{kind}" for kind in kinds.split()]
            for link, name in enumerate(names):
                tip = max(link - 1, 0)  # Hands and feet are aligned like the bone above them.
                theirs = motion.rest[chain[tip]] - motion.rest[chain[tip + 1]]
                alignment = Rotation.align_vectors(theirs, at[names[tip]] - at[names[tip + 1]])[0]
                turns[name] = motion.rotations[chain[link]] * alignment
    for side in arms:
        swing = (chest.inv() * turns[f"{side}_shoulder"]).as_rotvec() * [0, 1, 1]
        turns[f"{side}_collar"] = chest * Rotation.from_rotvec(COLLAR_SHARE * swing)
        turns[f"{side}_hand"] = turns[f"{side}_wrist"]
        turns[f"{side}_foot"] = turns[f"{side}_ankle"]
    pairs = zip(SKELETON[1:], PARENTS[1:], strict=True)
    local = [pelvis, *(turns[SKELETON[parent]].inv() * turns[name] for name, parent in pairs)]
    return np.stack([rotation.as_rotvec() for rotation in local], axis=1)


def _parse_hierarchy(text: str) -> tuple[list[str], list[int], list[list[float]], list[list[str]]]:
    names: list[str] = []
    parents, offsets, channels, open_joints = [], [], list[list[str]](), [-1]
    words = iter(re.findall(r"[{}]|[^\s{}]+", text))
    for word in words:
        if word in ("ROOT", "JOINT", "End"):
            names.append(" ".join(iter(words.__next__, "{")))
            parents.append(open_joints[-1])
            channels.append([])
            open_joints.append(len(names) - 1)
        elif word == "OFFSET":
            offsets.append([float(next(words)) for _ in range(3)])
        elif word == "CHANNELS":
            channels[-1] = [next(words) for _ in range(int(next(words)))]
        elif word == "}":
            open_joints.pop()
    return names, parents, offsets, channels


def _chain(motion: Motion, pattern: str) -> list[int]:
    """The first joint whose name matches, followed by its ancestors."""
    plain = [re.sub(r"^.*:|[^a-z]", "", name.lower()) for name in motion.names]
    chain = [joint for joint, name in enumerate(plain) if re.fullmatch(pattern, name)][:1]
    while chain and motion.parents[chain[-1]] >= 0:
        chain.append(motion.parents[chain[-1]])
    if len(chain) < 3:
        raise InputError(f"It has no joint named like {pattern}. Rename that joint.")
    return chain


def _between(start: Rotation, end: Rotation, share: float) -> Rotation:
    return start * Rotation.from_rotvec(share * (start.inv() * end).as_rotvec())
