"""Files in the real formats, and other helpers that several tests share."""

import json
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.numpy
import scipy.io
from scipy.spatial.transform import Rotation

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"

PARENTS = [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21]


def random_model(vertices=30, joints=24, seed=0):
    """The arrays of an SMPL file, with non-zero pose blend shapes."""
    rng = np.random.default_rng(seed)
    return {
        "v_template": rng.normal(0, 0.4, (vertices, 3)),
        "shapedirs": rng.normal(0, 0.02, (vertices, 3, 10)),
        "posedirs": rng.normal(0, 0.01, (vertices, 3, 9 * (joints - 1))),
        "weights": rng.dirichlet(np.full(joints, 0.2), vertices),
        "J_regressor": rng.dirichlet(np.full(vertices, 0.2), joints),
        "kintree_table": np.array([np.resize(PARENTS, joints), range(joints)]).astype(np.uint32),
        "f": rng.integers(0, vertices, (40, 3)).astype(np.uint32),
    }


def write_lsp(folder, count, extended=False):
    """A miniature download, with a white dot on each right ankle. Returns its labels."""
    rng = np.random.default_rng(count)
    (folder / "images").mkdir(parents=True)
    labels = np.dstack([rng.uniform(8, [52, 82], (count, 14, 2)), rng.random((count, 14)) < 0.8])
    if extended:
        labels[:, 0, 2] = 1
        labels[labels[..., 2] == 0] = 0
    for row, points in enumerate(labels):
        photo = np.full((90, 60, 3), (90, 0, 0), np.uint8)
        cv2.circle(photo, points[0, :2].astype(int).tolist(), 4, (255, 255, 255), cv2.FILLED)
        cv2.imwrite(str(folder / "images" / f"im{row + 1:0{5 if extended else 4}}.jpg"), photo)
    layout = labels.transpose(1, 2, 0) if extended else labels.T
    scipy.io.savemat(folder / "joints.mat", {"joints": layout})
    return labels


def write_tiny_trunk(path, seed=0):
    """Random weights for `dinov2_tiny`, under the transformers library's names."""
    shapes = {
        "embeddings.cls_token": (1, 1, 32),
        "embeddings.position_embeddings": (1, 1370, 32),
    }
    layers = {"embeddings.patch_embeddings.projection": (32, 3, 14, 14), "layernorm": (32,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        shapes |= {f"{block}.layer_scale{n}.lambda1": (32,) for n in (1, 2)}
        layers |= {f"{block}.norm{n}": (32,) for n in (1, 2)}
        layers |= {f"{block}.mlp.fc1": (128, 32), f"{block}.mlp.fc2": (32, 128)}
        for role in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{role}"] = (32, 32)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(seed)
    tensors = {name: rng.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, path)
    return path


def start(folder, script, *words, devices=1):
    return subprocess.Popen(
        [sys.executable, *script, *map(str, words)],
        cwd=folder,
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, fails=False):
    output = process.communicate()[0]
    assert bool(process.returncode) == fails and "Traceback" not in output, output
    return output


def logged(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def report(workdir):
    return json.loads((workdir / "report.json").read_text())


def downloaded(name):
    """A published model's file. Without a network a test skips, unless it runs in CI."""
    import huggingface_hub

    try:
        return huggingface_hub.hf_hub_download(name, "model.safetensors")
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{name} cannot be downloaded: {error}")


def walkers(body, times, frame_rate, absent=()):
    """Two people who turn, swing their limbs and move. `absent` has (frame, track) pairs."""
    from hmr_jax.people import People

    rng, rows = np.random.default_rng(3), []
    swings, shapes = rng.normal(0, 0.25, (2, 24, 3)), rng.normal(size=(2, 10))
    for frame, time in enumerate(times):
        for track in (t for t in range(2) if (frame, t) not in absent):
            pose = swings[track] * np.sin(3 * time + 1)
            pose[0] = Rotation.from_euler("XY", [np.pi, 2 * time + track]).as_rotvec()
            row = {"pose": pose, "betas": shapes[track], "frame": frame, "time": time}
            row |= {"translation": (track - 1 + 0.5 * time, 0.1, 4 + track), "track": track}
            rows.append(row | {"focal_length": 800, "box": (0, 0, 9, 9), "crop": (0, 0, 9, 9)})
    return People.of(rows, body, (640, 480), frame_rate)


def write_video(path, pictures, times, rotation=0, aspect=1):
    """H.264, whose players are to turn it anticlockwise by `rotation` degrees."""
    import av

    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "12"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.time_base = tick = Fraction(1, 1000)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(rotation)
        for picture, time in zip(pictures, times, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = round(1000 * time), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_clip(path, frames, arm="1 0 0"):
    """A BVH file. Columns: 6 for the root, then 3 for each joint in the order written."""

    def chain(links, tip="End Site { OFFSET 0 0 1 }"):
        for name, offset in reversed(links):
            channels = "CHANNELS 3 Zrotation Xrotation Yrotation"
            tip = f"JOINT rig:{name}\n{{\n OFFSET {offset}\n {channels}\n {tip}\n}}\n"
        return tip

    def limb(side, names, first, rest):
        flip = "" if side == "Left" else "-"
        return chain([(side + name, flip + (rest if i else first)) for i, name in enumerate(names)])

    sides = ("Left", "Right")
    legs = [limb(side, ["UpLeg", "Leg", "Foot"], "1 0 0", "1 -4 0") for side in sides]
    arms = [limb(side, ["Arm", "ForeArm", "Hand"], "2 1 0", arm) for side in sides]
    spine = chain([("Spine", "0 4 0")], "".join(arms) + chain([("Head", "0 3 0")]))
    root = "CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation"
    rows = "\n".join(" ".join(map(str, row)) for row in frames)
    path.write_text(
        f"HIERARCHY\nROOT Hips\n{{\nOFFSET 0 0 0\n{root}\n{''.join(legs)}{spine}}}\n"
        f"MOTION\nFrames: {len(frames)}\nFrame Time: 0.1\n{rows}\n",
        newline="\r\n",
    )
    return path
