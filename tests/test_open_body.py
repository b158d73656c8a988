import numpy as np
import pytest

import smpl_jax
from smpl_jax import joints, parts
from smpl_jax.loading import OPEN_BODY

FILE = dict(np.load(OPEN_BODY))
REFLECT = np.array([-1, 1, 1])


def test_mesh_is_closed_and_of_human_size():
    edges = {
        (a, b) for face in FILE["f"].tolist() for a, b in zip(face, np.roll(face, 1), strict=True)
    }
    assert len(edges) == FILE["f"].size
    assert all((b, a) in edges for a, b in edges)
    assert FILE["v_template"].shape == (6890, 3)
    assert 1.6 < np.ptp(FILE["v_template"][:, 1]) < 1.8
    assert 0.05 < np.linalg.det(FILE["v_template"][FILE["f"]]).sum() / 6 < 0.09  # Cubic metres.
    np.testing.assert_allclose(FILE["weights"].sum(axis=1), 1, atol=1e-6)


def test_a_mirrored_pose_gives_the_mirrored_mesh_and_keypoints(body):
    rng = np.random.default_rng(0)
    pose, betas = rng.normal(0, 0.5, (24, 3)), rng.normal(size=10)
    posed, mirrored = (smpl_jax.forward(body, p, betas) for p in (pose, joints.mirror_pose(pose)))
    np.testing.assert_allclose(
        mirrored.vertices[FILE["mirror"]], posed.vertices * REFLECT, atol=1e-5
    )
    swapped = mirrored.keypoints[joints.mirror_indices(body.keypoint_names)]
    np.testing.assert_allclose(swapped, posed.keypoints * REFLECT, atol=1e-5)


def test_charts_mirror_each_other():
    corners = zip(
        FILE["face_part"].repeat(3), FILE["f"].ravel(), FILE["face_uv"].reshape(-1, 2), strict=True
    )
    uv_at = {(part, vertex): uv for part, vertex, uv in corners}
    across = np.array([uv_at[parts.MIRROR[part], FILE["mirror"][vertex]] for part, vertex in uv_at])
    np.testing.assert_allclose(across * [-1, 1] + [1, 0], list(uv_at.values()), atol=1e-5)


@pytest.mark.parametrize("part", range(1, 25))
def test_each_chart_is_even_unfolded_and_on_its_side(part):
    chosen, name = FILE["face_part"] == part, parts.NAMES[part]
    triangles, uv = FILE["v_template"][FILE["f"][chosen]], FILE["face_uv"][chosen]
    area = np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1)
    flat_area = np.linalg.det(uv[:, 1:] - uv[:, :1])
    density = flat_area / flat_area.sum() / (area / area.sum())
    assert area[(density > 1 / 3) & (density < 3)].sum() > 0.9 * area.sum()
    assert "head" in name or (flat_area > 0).all()  # Eyeballs borrow their sockets' UV.
    assert uv.min() >= 0 and uv.max() <= 1 and flat_area.sum() / 2 > 0.7
    side = {"left": 1, "right": -1, "torso": 0}[name.split("_")[0]]
    assert np.sign(triangles[..., 0].mean().round(3)) == side


def test_keypoints_lie_where_their_names_say(body):
    assert body.keypoint_names == joints.KEYPOINTS
    rest = smpl_jax.forward(body, np.zeros((24, 3)), np.zeros(10))
    at = dict(zip(body.keypoint_names, np.asarray(rest.keypoints), strict=True))
    downwards = ["head_top", "head", "left_eye", "nose", "jaw", "neck", "thorax", "spine", "pelvis"]
    assert (np.diff([at[name][1] for name in downwards]) < 0).all()
    assert at["nose"][2] > at["left_eye"][2] > at["left_ear"][2]
    assert at["left_ear"][0] > at["left_eye"][0] > 0
