import os
import pickle

import numpy as np
import pytest
import scipy.sparse

import smpl_jax
from tests.support import DATA, random_model

OFFICIAL_ENCODINGS = ["protocol0_10_betas", "protocol2_300_betas"]


def save(path, model):
    np.savez(path, **model)
    return path


@pytest.mark.parametrize("name", OFFICIAL_ENCODINGS)
def test_python_2_pickles_give_what_smplx_computed(name):
    expected = np.load(DATA / f"{name}.expected.npz")
    body = smpl_jax.load(DATA / f"{name}.pkl")
    posed = smpl_jax.forward(body, expected["pose"], expected["betas"])
    np.testing.assert_allclose(posed.vertices, expected["vertices"], atol=1e-5)
    np.testing.assert_allclose(posed.joints, expected["joints"], atol=1e-5)


@pytest.mark.parametrize("protocol", [*range(6), "npz"])
@pytest.mark.parametrize("sparse", ["csc_matrix", "csr_array", "coo_matrix"])
def test_every_way_of_saving_gives_the_same_body(tmp_path, protocol, sparse):
    model = random_model()
    plain = smpl_jax.load(save(tmp_path / "plain.npz", model))
    model["J_regressor"] = getattr(scipy.sparse, sparse)(model["J_regressor"])
    model["posedirs"] = np.asfortranarray(model["posedirs"])
    model |= {"weights": model["weights"].astype(">f8"), "bs_style": "lbs", "n": np.float32(1)}
    if protocol == "npz":
        path = save(tmp_path / "body.npz", model)
    else:
        (path := tmp_path / "BODY.PKL").write_bytes(pickle.dumps(model, protocol))
    body = smpl_jax.load(path)
    assert body.fingerprint == plain.fingerprint
    np.testing.assert_array_equal(body.joint_basis, plain.joint_basis)


@pytest.mark.parametrize("suffix", [".pkl", ".npz"])
def test_pickled_code_is_refused_and_not_run(tmp_path, suffix):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    model, path = random_model() | {"extra": MakesAFolder()}, tmp_path / f"body{suffix}"
    save(path, model) if suffix == ".npz" else path.write_bytes(pickle.dumps(model))
    with pytest.raises(smpl_jax.InputError, match="mkdir"):
        smpl_jax.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("joints", "name"), [(55, "SMPL-X"), (52, "SMPL-H")])
def test_other_models_are_named(tmp_path, joints, name):
    with pytest.raises(smpl_jax.InputError, match=name):
        smpl_jax.load(save(tmp_path / "other.npz", random_model(joints=joints)))


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.71, 0.999])
@pytest.mark.parametrize("name", [f"{n}.pkl" for n in OFFICIAL_ENCODINGS] + ["body.npz"])
def test_a_cut_off_file_says_so(tmp_path, name, share):
    source = save(tmp_path / name, random_model()) if name == "body.npz" else DATA / name
    content = source.read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(smpl_jax.InputError, match=f"{name} is cut off"):
        smpl_jax.load(tmp_path / name)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("posedirs", None),
        ("shapedirs", np.zeros((30, 3, 4))),
        ("J_regressor", np.zeros((24, 29))),
        ("v_template", np.full((30, 3), np.nan)),
        ("f", np.full((4, 3), 30)),
        ("kintree_table", np.zeros((2, 24))),
        ("weights", "text"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, key, value):
    model = {k: v for k, v in (random_model() | {key: value}).items() if v is not None}
    with pytest.raises(smpl_jax.InputError, match=f"body.npz is not an SMPL model: .*{key}"):
        smpl_jax.load(save(tmp_path / "body.npz", model))


def test_a_huge_sparse_matrix_is_refused_before_it_is_allocated(tmp_path):
    model = random_model() | {"J_regressor": scipy.sparse.coo_matrix((10**6, 10**6))}
    with pytest.raises(smpl_jax.InputError, match="over the limit"):
        smpl_jax.load(save(tmp_path / "body.npz", model))


def test_the_licensed_topology_gets_face_keypoints(tmp_path):
    model = random_model(vertices=6890) | {"f": np.zeros((13776, 3), np.uint32)}
    body = smpl_jax.load(save(tmp_path / "body.npz", model))
    posed = smpl_jax.forward(body, np.full((24, 3), 0.2), np.ones(10))
    nose = posed.keypoints[body.keypoint_names.index("nose")]
    np.testing.assert_allclose(nose, posed.vertices[332], atol=1e-6)
