"""Each format read back. tests/test_other_programs.py opens them in the programs they are for."""

import csv

import numpy as np
import pygltflib
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from smpl_jax import InputError, bvh
from tests.support import walkers

UP = np.array([1, -1, -1])


@pytest.fixture(scope="module")
def clip(body):
    return walkers(body, np.arange(8) / 10, 10, absent=[(0, 1), (3, 1), (4, 1)])


@pytest.mark.parametrize("ending", ["obj", "ply"])
def test_meshes_keep_their_vertices_and_face_outwards(body, clip, tmp_path, ending):
    photo = walkers(body, [0], 0)
    paths = photo.export(tmp_path / f"a.jpg.{ending}")
    assert [path.name for path in paths] == [f"a.jpg.0.{ending}", f"a.jpg.1.{ending}"]
    mesh = trimesh.load_mesh(paths[1], process=False)
    np.testing.assert_allclose(mesh.vertices, photo.vertices[1] * UP, atol=1e-6)
    assert mesh.volume > 0.02
    assert clip[-1:].export(tmp_path / f"b.{ending}") == [tmp_path / f"b.1/000007.{ending}"]


def test_csv_has_the_rows_of_the_npz(clip, tmp_path):
    (path,) = clip.export(tmp_path / "a.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert [int(row["frame"]) for row in rows] == clip.frame.tolist()
    knees = [[float(row[f"left_knee_{axis}"]) for axis in "xyz"] for row in rows]
    np.testing.assert_allclose(knees, clip.joints[:, 4], atol=1e-5)


def test_trc_leaves_gaps_empty_and_keeps_its_name_in_one_cell(clip, tmp_path):
    path = clip.export(tmp_path / "=a\tb.trc")[1]
    lines = [line.split("\t") for line in path.read_text().splitlines()]
    assert lines[0][3:] == ["_a_b.1.trc"] and lines[2][:5] == ["10", "10", "7", "24", "m"]
    table = np.genfromtxt(path, delimiter="\t", skip_header=6)
    np.testing.assert_allclose(table[:, 1], np.arange(1, 8) / 10)
    assert np.isnan(table[2:4, 2:]).all()
    shown = table[[0, 1, 4, 5, 6], 2:].reshape(5, 24, 3)
    np.testing.assert_allclose(shown, clip.joints[clip.track == 1] * UP, atol=1e-5)


def bvh_joints(path, names):
    motion = bvh.read(path)
    points = [np.loadtxt(path.read_text().split("Frame Time")[1].splitlines()[1:])[:, :3]]
    for joint, parent in enumerate(motion.parents[1:], 1):
        bone = motion.rest[joint] - motion.rest[parent]
        points.append(points[parent] + motion.rotations[parent].apply(bone))
    return np.stack([points[motion.names.index(name)] for name in names], axis=1) * UP


def test_bvh_holds_still_in_a_gap(clip, tmp_path):
    found = bvh_joints(clip.export(tmp_path / "a.bvh")[1], clip.joint_names)
    np.testing.assert_allclose(
        found, clip.joints[clip.track == 1][[0, 1, 1, 1, 2, 3, 4]], atol=1e-4
    )


def test_bvh_evens_out_a_variable_frame_rate(body, tmp_path):
    uneven, even = (walkers(body, times, 10) for times in ([0, 0.07, 0.22, 0.3], np.arange(4) / 10))
    found = bvh_joints(uneven.export(tmp_path / "a.bvh")[0], even.joint_names)
    np.testing.assert_allclose(found, even.joints[even.track == 0], atol=0.015)


def test_glb_animates_each_person_and_hides_them_when_unseen(clip, tmp_path):
    file = pygltflib.GLTF2.load(*clip.export(tmp_path / "a.glb"))

    def floats(accessor):
        view = file.bufferViews[file.accessors[accessor].bufferView]
        return np.frombuffer(file.binary_blob(), "f", view.byteLength // 4, view.byteOffset)

    (animation,) = file.animations
    keys = {
        (channel.target.node, channel.target.path): (floats(sampler.input), floats(sampler.output))
        for channel, sampler in zip(animation.channels, animation.samplers, strict=True)
    }
    person, bones = clip[clip.track == 1], file.skins[1].joints
    np.testing.assert_allclose(keys[bones[0], "translation"][0], person.time, atol=1e-6)
    knees = Rotation.from_quat(keys[bones[4], "rotation"][1].reshape(-1, 4)).as_rotvec()
    np.testing.assert_allclose(knees, person.pose[:, 4], atol=1e-5)
    ((times, scales),) = [keys[key] for key in keys if key[1] == "scale"]
    np.testing.assert_allclose(times, [0, 0.05, 0.25, 0.45], atol=1e-6)
    assert scales[::3].tolist() == [0, 1, 0, 1]


def test_mistakes_are_named(clip, tmp_path):
    with pytest.raises(InputError, match="glb, bvh"):
        clip.export(tmp_path / "a.fbx")
    with pytest.raises(InputError, match="nobody"):
        clip[:0].export(tmp_path / "a.glb")
