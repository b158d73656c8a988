"""Our readers on mutated and oversized files: each gives a result or an InputError, cheaply."""

import contextlib
import copy
import json
import pickle
import resource
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse

import smpl_jax
from hmr_jax import model_files
from hmr_jax.box_files import BoxFile
from hmr_jax.keypoint_files import KeypointFile
from smpl_jax import InputError, bvh, graphs, prior, safe_arrays
from tests.support import DATA, random_model, write_clip

ODD = [None, True, -1, 0, 10**30, 1e308, float("nan"), "", "../x", [], [[]], {}, {"a": 1}, [1] * 5]


@contextlib.contextmanager
def memory_cap():
    """A gigabyte more is all that the process can have, and a tenth of it all that may be used."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm") as file:  # noqa: PTH123
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30), limits[1]))
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
        resource.setrlimit(resource.RLIMIT_AS, limits)


def mutated_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, length = rng.integers(len(content)), rng.integers(1, 9)
        content[at : at + length] = rng.choice(
            np.array([rng.bytes(length), b"\xff" * length, b"9" * length, b"", b"\n"], object)
        )
    return bytes(content)


def mutated_tree(tree, rng):
    """With one value, at any depth, replaced or removed."""
    tree = node = copy.deepcopy(tree)
    while True:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        key = keys[rng.integers(len(keys))]
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8):
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = ODD[rng.integers(len(ODD))]
    return tree


def assert_survives(read, path, contents):
    refused = 0
    for content in contents:
        path.write_bytes(content)
        try:
            read(path)
        except InputError:
            refused += 1
    assert refused and list(path.parent.iterdir()) == [path]


def small_model():
    model = random_model(vertices=2)
    model["J_regressor"] = scipy.sparse.csc_matrix(model["J_regressor"])
    return model | {"posedirs": np.ones((2, 3, 207), bool), "f": model["f"][:1]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_mutated_pickle(tmp_path, protocol):
    content, rng = pickle.dumps(small_model(), protocol), np.random.default_rng(protocol)
    contents = (mutated_bytes(content, rng) for _ in range(300))
    assert_survives(smpl_jax.load, tmp_path / "body.pkl", contents)


def read_points(path):
    file = KeypointFile(path)
    return file.points("joints", len(file.names("names")), (3,))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("read", "arrays"),
    [
        (smpl_jax.load, small_model()),
        (read_points, {"joints": np.ones((2, 3)), "names": np.array(["a", "b"])}),
        (
            graphs.load_hierarchy,
            {
                k: np.array([scipy.sparse.eye(3).tocsc()] * n)
                for k, n in zip("ADU", (2, 1, 1), strict=True)
            },
        ),
        (
            prior.load,
            {
                "format_version": 1,
                "weights": np.ones(1),
                "means": np.ones((1, 72), bool),
                "factors": np.ones((1, 72, 72), bool),
            },
        ),
    ],
    ids=["body", "points", "graphs", "prior"],
)
def test_a_mutated_npz(tmp_path, read, arrays):
    path, rng = tmp_path / "a.npz", np.random.default_rng(0)
    np.savez(path, **arrays)
    read(path)
    with zipfile.ZipFile(path) as archive:
        whole, members = path.read_bytes(), {x: archive.read(x) for x in archive.namelist()}

    def contents():
        for _ in range(100):
            yield mutated_bytes(whole, rng)
            # Inside a sound archive too, or its checksums would catch nearly everything.
            name = rng.choice(list(members))
            np.savez(path, **arrays | {name[:-4]: np.zeros(rng.integers(0, 4, rng.integers(4)))})
            yield path.read_bytes()
            with zipfile.ZipFile(path, "w") as archive:
                for key, content in (members | {name: mutated_bytes(members[name], rng)}).items():
                    archive.writestr(key, content)
            yield path.read_bytes()

    assert_survives(read, path, contents())


@pytest.mark.filterwarnings("ignore")
def test_a_mutated_bvh(tmp_path, body):
    content = write_clip(path := tmp_path / "a.bvh", np.ones((1, 48), int)).read_bytes()
    rng, rest = np.random.default_rng(0), np.asarray(body.joint_basis[0])
    contents = (mutated_bytes(content, rng) for _ in range(300))
    assert_survives(lambda path: bvh.retarget(bvh.read(path), rest), path, contents)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "tree",
    [
        {"a.jpg": [[1, 2, 3, 4]]},
        {"people": [{"pose_keypoints_2d": [1, 2, 1, 3, 4, 1, 5, 9, 1]}]},
        {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "categories": [{"id": 1, "name": "person"}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}],
        },
    ],
)
def test_a_mutated_box_file(tmp_path, tree):
    def read(path):
        assert BoxFile(path).in_photo(tmp_path / "a.jpg").shape[1:] == (4,)

    rng = np.random.default_rng(0)
    contents = (json.dumps(mutated_tree(tree, rng)).encode() for _ in range(300))
    assert_survives(read, tmp_path / "boxes.json", contents)


def test_a_mutated_model_file(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("It downloads."))
    stored, rng = DATA / "format_1", np.random.default_rng(0)
    with safetensors.safe_open(stored / "model.safetensors", "numpy") as file:
        header = json.loads(file.metadata()["hmr_jax"])
    tensors = safetensors.numpy.load_file(stored / "model.safetensors")

    def read(path):
        model, _, variables = model_files.load(path, "", stored / "trunk.safetensors")
        model_files.check_variables(variables, model, path)

    headers = (json.dumps(mutated_tree(header, rng)) for _ in range(80))
    contents = (safetensors.numpy.save(tensors, {"hmr_jax": text}) for text in headers)
    assert_survives(read, tmp_path / "model.safetensors", contents)


def doubled(times):
    nested = [0.0]
    for _ in range(times):
        nested = [nested, nested]
    return nested


def write_zip_bomb(path, method, claimed):
    with zipfile.ZipFile(path, "w", method) as archive, archive.open("weights.npy", "w") as member:
        for _ in range(15):
            member.write(bytes(10_000_000))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, claimed)
    path.write_bytes(content)


def write_sparsely(path, size):
    with path.open("wb") as file:
        file.truncate(size)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("memo.pkl", lambda path: path.write_bytes(b"Nr\xff\xff\xff\x01.")),
        ("bytes.pkl", lambda path: path.write_bytes(b"\x8e" + struct.pack("<Q", 5 * 10**8))),
        ("bytearray.pkl", lambda path: path.write_bytes(b"\x96" + struct.pack("<Q", 5 * 10**8))),
        ("lists.pkl", lambda path: path.write_bytes(pickle.dumps({"weights": doubled(40)}))),
        ("large.pkl", lambda path: write_sparsely(path, safe_arrays.MAX_BYTES + 1)),
        ("large.npz", lambda path: write_zip_bomb(path, zipfile.ZIP_DEFLATED, 2 * 10**9)),
        ("lying.npz", lambda path: write_zip_bomb(path, zipfile.ZIP_DEFLATED, 100)),
        ("bzip2.npz", lambda path: write_zip_bomb(path, zipfile.ZIP_BZIP2, 100)),
        ("large.bvh", lambda path: write_sparsely(path, 1 << 27)),
        (
            "empty.bvh",
            lambda path: path.write_text(
                "ROOT a { OFFSET 0 0 0 } MOTION Frames: 9999999 Frame Time: 1"
            ),
        ),
        ("large.json", lambda path: write_sparsely(path, 1 << 31)),
        ("deep.json", lambda path: path.write_text("[" * 10**6)),
        ("header.safetensors", lambda path: path.write_bytes(struct.pack("<Q", 1 << 40) + b"{}")),
    ],
)
def test_what_asks_for_too_much_is_refused_without_getting_it(tmp_path, name, write):
    write(path := tmp_path / name)
    readers = {".bvh": bvh.read, ".json": BoxFile, ".safetensors": model_files.read}
    with memory_cap(), pytest.raises(InputError, match=name):
        readers.get(path.suffix, smpl_jax.load)(path)
