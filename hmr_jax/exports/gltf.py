"""GLB: everyone in one scene, each as a skinned mesh with its animation."""

from typing import Any

import numpy as np
import pygltflib as gltf
import trimesh

from hmr_jax.exports.motion import Rig, children
from hmr_jax.overlays import COLORS
from hmr_jax.people import People
from smpl_jax import joints

_COMPONENTS = {"float32": gltf.FLOAT, "uint8": gltf.UNSIGNED_BYTE, "uint32": gltf.UNSIGNED_INT}
_TYPES = {(): gltf.SCALAR, (3,): gltf.VEC3, (4,): gltf.VEC4, (4, 4): gltf.MAT4}
_INFLUENCES = 4  # What every engine supports.


def glb(people: People) -> bytes:
    """A photo's people are posed, and a video's are animated at its own times."""
    writer = _Writer(people)
    for track, person in people.tracks():
        writer.add(track, person)
    return writer.finish()


class _Writer:
    def __init__(self, people: People) -> None:
        self._file = gltf.GLTF2(
            asset=gltf.Asset(generator="hmr-jax"), scene=0, scenes=[gltf.Scene()]
        )
        self._blob, self._animation = bytearray(), gltf.Animation(name="motion")
        self._last_frame = people.frame.max()
        self._faces = self._store(people.faces.ravel().astype("uint32"), gltf.ELEMENT_ARRAY_BUFFER)
        weights = np.asarray(people.body.skin.weights).T
        strongest = np.argsort(-weights, axis=-1)[:, :_INFLUENCES]
        weights = np.take_along_axis(weights, strongest, axis=-1).clip(0)
        self._skinning = {
            "JOINTS_0": self._store((strongest * (weights > 0)).astype("uint8"), gltf.ARRAY_BUFFER),
            "WEIGHTS_0": self._store(weights / weights.sum(axis=-1)[:, None], gltf.ARRAY_BUFFER),
        }

    def add(self, track: int, person: People) -> None:
        file, rig, name = self._file, Rig.of(person), f"person{track}"
        holder, pelvis = len(file.nodes), len(file.nodes) + 1
        file.nodes.append(gltf.Node(name=name, children=[pelvis]))
        for joint, offset in enumerate([rig.root[0], *rig.offsets[1:]]):
            node = gltf.Node(name=joints.SKELETON[joint], translation=offset.tolist())
            node.rotation = rig.quaternions[0, joint].tolist()
            node.children = [pelvis + child for child in children(joint)]
            file.nodes.append(node)

        unbind = np.tile(np.eye(4), (24, 1, 1))
        unbind[:, 3, :3] = -rig.rest  # glTF stores a matrix column by column.
        skin = gltf.Skin(name=name, skeleton=pelvis, joints=list(range(pelvis, pelvis + 24)))
        skin.inverseBindMatrices = self._store(unbind)
        file.scenes[0].nodes += [holder, len(file.nodes)]
        file.nodes.append(
            gltf.Node(name=f"{name}_mesh", mesh=len(file.meshes), skin=len(file.skins))
        )
        file.skins.append(skin)
        file.meshes.append(gltf.Mesh(name=name, primitives=[self._surface(track, rig, person)]))

        if person.frame_rate:
            times = self._store(person.time)
            self._animate(pelvis, "translation", times, rig.root)
            for joint in range(24):
                self._animate(pelvis + joint, "rotation", times, rig.quaternions[:, joint])
            self._hide_when_unseen(holder, person)

    def finish(self) -> bytes:
        self._file.animations = [self._animation] if self._animation.channels else []
        self._file.buffers = [gltf.Buffer(byteLength=len(self._blob))]
        self._file.set_binary_blob(bytes(self._blob))
        return b"".join(self._file.save_to_bytes())

    def _surface(self, track: int, rig: Rig, person: People) -> gltf.Primitive:
        color = [*(COLORS[track % len(COLORS)] ** 2.2).tolist(), 1.0]
        clay = gltf.PbrMetallicRoughness(
            baseColorFactor=color, metallicFactor=0, roughnessFactor=0.7
        )
        self._file.materials.append(gltf.Material(pbrMetallicRoughness=clay))
        normals = trimesh.Trimesh(rig.vertices, person.faces, process=False).vertex_normals
        position, normal = (self._store(x, gltf.ARRAY_BUFFER) for x in (rig.vertices, normals))
        attributes = gltf.Attributes(POSITION=position, NORMAL=normal, **self._skinning)
        material = len(self._file.materials) - 1
        return gltf.Primitive(attributes=attributes, indices=self._faces, material=material)

    def _hide_when_unseen(self, node: int, person: People) -> None:
        """Scale the person to nothing from just after a stretch of frames to just before one."""
        margin = min([1 / person.frame_rate, *np.diff(person.time)]) / 2
        frames, seen = person.frame, {0.0: False}
        for time in person.time[np.diff(frames, prepend=-2) > 1]:
            seen[max(time - margin, 0.0)] = True
        for time in person.time[np.diff(frames, append=self._last_frame + 1) > 1]:
            seen[time + margin] = False
        if not all(seen.values()):
            times = sorted(seen)
            scales = np.array([[float(seen[time])] * 3 for time in times])
            self._animate(node, "scale", self._store(np.array(times)), scales, "STEP")

    def _animate(
        self, node: int, path: str, times: int, values: np.ndarray, kind: str = "LINEAR"
    ) -> None:
        samplers, target = (
            self._animation.samplers,
            gltf.AnimationChannelTarget(node=node, path=path),
        )
        self._animation.channels.append(gltf.AnimationChannel(sampler=len(samplers), target=target))
        output = self._store(values)
        samplers.append(gltf.AnimationSampler(input=times, output=output, interpolation=kind))

    def _store(self, values: np.ndarray, target: int | None = None) -> int:
        """Append an array to the buffer, and return its accessor's number."""
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        file, flat = self._file, values.reshape(len(values), -1)
        place: dict[str, Any] = {"byteOffset": len(self._blob), "byteLength": values.nbytes}
        self._blob += values.tobytes()
        accessor = gltf.Accessor(bufferView=len(file.bufferViews), count=len(values))
        accessor.componentType = _COMPONENTS[values.dtype.name]
        accessor.type = _TYPES[values.shape[1:]]
        accessor.min, accessor.max = flat.min(axis=0).tolist(), flat.max(axis=0).tolist()
        file.bufferViews.append(gltf.BufferView(buffer=0, target=target, **place))
        file.accessors.append(accessor)
        return len(file.accessors) - 1
