"""Run by Blender: imports a file, and prints its joints and vertices at some frames."""

import builtins
import json
import sys

import bpy
import numpy as np

path, *frames = sys.argv[sys.argv.index("--") + 1 :]
bpy.ops.wm.read_factory_settings(use_empty=True)
scene = bpy.context.scene
scene.render.fps = 10
# Debian 12's Blender has importers that are older than its NumPy and Python.
np.bool, plain_open = bool, builtins.open
builtins.open = lambda file, mode="r", *a, **k: plain_open(file, mode.replace("U", ""), *a, **k)
if path.endswith(".glb"):
    bpy.ops.import_scene.gltf(filepath=path)
else:
    bpy.ops.import_anim.bvh(filepath=path, use_fps_scale=True)

found = []
for frame in frames:
    scene.frame_set(int(frame) + path.endswith(".bvh"))
    graph, joints, vertices = bpy.context.evaluated_depsgraph_get(), {}, {}
    for thing in (each.evaluated_get(graph) for each in scene.objects):
        world = thing.matrix_world
        if thing.type == "ARMATURE":
            joints[thing.name] = {bone.name: list(world @ bone.head) for bone in thing.pose.bones}
        elif thing.type == "MESH":
            vertices[thing.name] = [list(world @ vertex.co) for vertex in thing.data.vertices]
    found.append({"joints": joints, "vertices": vertices})
print("FOUND", json.dumps(found))
