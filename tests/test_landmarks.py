import jax
import numpy as np
import pytest

from hmr_core import crops, landmarks, mirroring, refining
from hmr_core.example import stack, unpack_uvi
from hmr_core.lens import Lens
from hmr_core.losses import true_mesh
from hmr_core.prediction import LANDMARKS, Landmarks, Prediction, landmarks_of
from hmr_jax import metrics
from input_pipeline import poses
from input_pipeline.augmentation import Augmentation
from smpl_jax import cameras, joints, limits


def bump(centre, height):
    squares = np.sum(((crops.cell_centres(42) - centre) * 21) ** 2, axis=-1)
    return np.log(height * np.exp(-squares / 2) / (2 * np.pi) + 1e-30)


def test_a_landmark_is_at_the_higher_of_two_peaks_with_that_peaks_probability():
    first, second = np.array([0.313, -0.207]), np.array([-0.5, 0.4])
    two = np.logaddexp(bump(first, 7e3), bump(second, 3e3))
    maps = np.stack([two, bump(second, 0.01)], axis=-1)[None] / landmarks.HEATMAP_SHARPNESS
    found = landmarks.locate(maps, depths=crops.cell_centres(42)[None])
    np.testing.assert_allclose(found.positions[0], [first, second], atol=0.002)
    np.testing.assert_allclose(found.depths[0], [first[0], second[1]], atol=0.002)
    # The second is a hundred times likelier to be outside the crop.
    np.testing.assert_allclose(found.confidences[0], [0.7, 0.01], rtol=0.07)


def test_refinement_brings_a_wrong_mesh_onto_true_landmarks_and_maps(people, body):
    batch, rng = stack(people), np.random.default_rng(0)
    truth = true_mesh(batch, body)
    points = landmarks_of(truth)
    flat = cameras.weak_perspective(points, batch.camera)
    wrong = batch._replace(
        pose=batch.pose + rng.normal(0, 0.12, batch.pose.shape).astype("f"),
        camera=batch.camera + np.float32(0.03),
    )
    mesh = true_mesh(wrong, body)
    before = Prediction(
        mesh.vertices,
        mesh.keypoints,
        wrong.camera,
        wrong.pose,
        wrong.betas,
        unpack_uvi(batch.uvi),
        Landmarks(flat, points[..., 2], np.ones(flat.shape[:2], "f")),
    )
    after = refining.refine(before, refining.knowledge(body))
    old, new = (np.abs(x.vertices - truth.vertices).mean(axis=(0, 1)) for x in (before, after))
    assert (new[:2] < 0.4 * old[:2]).all() and new[2] < old[2]  # A picture hardly shows depth.
    seen = cameras.weak_perspective(after.keypoints, after.camera)
    expected = cameras.weak_perspective(truth.keypoints, batch.camera)
    assert metrics.distances(seen, expected).mean() < 0.015

    is_leg = [name.endswith(("knee", "ankle", "foot")) for name in LANDMARKS]
    cut_off = before.landmarks._replace(
        confidences=before.landmarks.confidences * ~np.array(is_leg)
    )
    folded = before._replace(
        pose=wrong.pose + np.eye(24, dtype="f")[4, :, None] * np.eye(3, dtype="f")[0]
    )
    standing = refining.refine(
        folded._replace(landmarks=cut_off, uvi=0 * before.uvi), refining.knowledge(body)
    )
    shin = standing.keypoints[:, 5] - standing.keypoints[:, 4]
    assert np.median(shin[:, 1] / np.linalg.norm(shin, axis=-1)) > 0.9


def test_a_body_placed_through_a_lens_projects_where_the_aimed_camera_saw_it():
    rng = np.random.default_rng(0)
    lens = Lens(rng.uniform(-0.7, 0.7, (5, 2)), rng.uniform(0.05, 0.4, 5))
    camera, rooted = (
        rng.uniform([0.6, -0.2, -0.2], [1.4, 0.2, 0.2], (5, 3)),
        rng.normal(0, 0.3, (5, 9, 3)),
    )
    placed = rooted @ lens.turn.mT + lens.place(camera)[:, None]
    in_crop = (placed[..., :2] / placed[..., 2:] - lens.centre[:, None]) / lens.half_side[
        :, None, None
    ]
    farther = 1 + (lens.inverse_focal * camera[:, 0])[:, None, None] * rooted[..., 2:]
    expected = cameras.weak_perspective(rooted, camera) / farther
    np.testing.assert_allclose(lens.straighten(in_crop), expected, atol=1e-4)
    np.testing.assert_allclose(lens.straighten(np.zeros((5, 1, 2))), 0, atol=1e-5)


@pytest.mark.parametrize("truncation", [0.0, 1.0])
def test_remixed_bodies_have_labels_that_agree_and_depend_only_on_the_step(
    people, body, truncation
):
    mix, amounts = [(stack(people).pose, 1.0)], Augmentation(truncation=truncation)
    first, second = poses.batches(mix, body, range(2), 32, amounts, seed=0)
    (again,) = poses.batches(mix, body, range(1, 2), 32, amounts, seed=0)
    np.testing.assert_equal(*jax.device_get((second, again)))
    assert not np.allclose(first.pose, second.pose)
    np.testing.assert_allclose(first.keypoints_3d, true_mesh(first, body).keypoints, atol=1e-4)
    flat = cameras.weak_perspective(first.keypoints_3d, first.camera)
    assert np.abs(flat - first.keypoints_2d).mean() < 0.04  # The labels have perspective.
    assert (first.pose >= limits.LOWER).all() and (first.pose <= limits.UPPER).all()
    assert np.mean(np.abs(flat).max(axis=(1, 2)) > 1) == pytest.approx(truncation, abs=0.35)


def test_merging_with_the_mirror_image_cancels_errors_and_overrules_a_doubtful_blunder(
    people, body
):
    batch = stack(people)

    def prediction(pose, camera, slip, confidence):
        mesh = true_mesh(batch._replace(pose=pose), body)
        points = landmarks_of(mesh)
        flat = cameras.weak_perspective(points, camera) + slip
        seen = Landmarks(flat, points[..., 2], np.full(flat.shape[:2], confidence))
        return Prediction(mesh.vertices, mesh.keypoints, camera, pose, batch.betas, None, seen)

    true = prediction(batch.pose, batch.camera, 0, 1)
    reflected = joints.mirror_pose(batch.pose), batch.camera * np.array([1, -1, 1], "f")
    for own_slip, slip, confidence in (((0.02, 0), (0.02, 0), 0.8), ((0.5, 0), (0, 0), 0.5)):
        own = prediction(batch.pose, batch.camera, np.array(own_slip), confidence)
        merged = jax.jit(mirroring.merge)(own, prediction(*reflected, np.array(slip), 0.8), body)
        np.testing.assert_allclose(merged.landmarks.positions, true.landmarks.positions, atol=2e-3)
        np.testing.assert_allclose(merged.vertices, true.vertices, atol=1e-4)
