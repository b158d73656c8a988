import subprocess
import sys

import jax
import numpy as np
import pytest

import smpl_jax
from smpl_jax import bvh, joints, prior
from tests.support import ROOT, write_clip


def direction(body, pose, start, end):
    points = smpl_jax.forward_joints(body, pose, np.zeros(10)).joints
    bone = np.diff(points[joints.indices([start, end], joints.SKELETON)], axis=0)[0]
    return bone / np.linalg.norm(bone)


@pytest.mark.parametrize(("arm", "at_rest"), [("1 0 0", [1, 0, 0]), ("0 -1 0", [0, -1, 0])])
def test_retargeted_limbs_point_as_the_clips_do(tmp_path, body, arm, at_rest):
    frames = np.zeros((2, 48))
    frames[1, [5, 9, 10]] = 90  # Turn to face +x; turn the left knee about z, then its own x.
    motion = bvh.read(write_clip(tmp_path / "clip.bvh", frames, arm))
    rest, moved = bvh.retarget(motion, np.asarray(body.joint_basis[0]))
    np.testing.assert_allclose(
        direction(body, rest, "left_elbow", "left_wrist"), at_rest, atol=1e-5
    )
    shin = np.sqrt(17) * direction(body, rest, "left_knee", "left_ankle")
    np.testing.assert_allclose(shin, [1, -4, 0], atol=1e-4)
    shin = np.sqrt(17) * direction(body, moved, "left_knee", "left_ankle")
    np.testing.assert_allclose(shin, [-4, 1, 0], atol=1e-4)


def test_a_cut_off_clip_and_a_missing_joint_are_reported(tmp_path, body):
    path = write_clip(tmp_path / "clip.bvh", np.zeros((2, 48)))
    text = path.read_text()
    path.write_text(text[:-20])
    with pytest.raises(smpl_jax.InputError, match=r"clip\.bvh is not a whole BVH"):
        bvh.read(path)
    path.write_text(text.replace("Head", "Skull"))
    with pytest.raises(smpl_jax.InputError, match="no joint named like head"):
        bvh.retarget(bvh.read(path), np.asarray(body.joint_basis[0]))


def test_the_shipped_prior_bends_knees_and_elbows_the_human_way():
    poses = jax.vmap(prior.sample, (None, 0))(
        prior.load(), jax.random.split(jax.random.key(0), 999)
    )
    at = dict(zip(joints.SKELETON, np.asarray(poses).swapaxes(0, 1), strict=True))
    for flexion in (at["left_knee"][:, 0], -at["left_elbow"][:, 1], at["right_elbow"][:, 1]):
        assert np.mean(flexion > -0.25) > 0.97
        assert flexion.std() > 0.3


def test_users_can_fit_a_prior_to_their_own_clips(tmp_path, body):
    frames = np.random.default_rng(0).normal(0, 10, (80, 48))
    frames[:, [10, 19]] += 60  # Both knees.
    write_clip(tmp_path / "clip.bvh", frames)
    options = [tmp_path, "--out", tmp_path / "prior.npz", "--components", "2"]
    subprocess.run([sys.executable, "-m", "tools.fit_pose_prior", *options], cwd=ROOT, check=True)
    pose = prior.mean(prior.load(tmp_path / "prior.npz"))
    thigh, shin = (
        direction(body, pose, *bone)
        for bone in (("left_hip", "left_knee"), ("left_knee", "left_ankle"))
    )
    assert np.degrees(np.arccos(thigh @ shin)) == pytest.approx(60, abs=6)
