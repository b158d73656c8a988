import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import smpl_jax
from danet_jax import DaNet, Settings, joint_tables, roi
from danet_jax.network import Outputs, Parameters
from danet_jax.uvi_estimator import Estimates, UviMaps
from hmr_core import crops
from hmr_core.example import stack, unlabelled
from input_pipeline.augmentation import Augmentation, augment

METHOD, SIZE = DaNet(Settings()), 32
all_losses = jax.jit(METHOD.losses)


def perfect_maps(uvi, classes):
    shown = uvi[..., 2:] == classes
    u, v = (np.where(shown, uvi[..., channel, None] / 255, 9) for channel in (0, 1))
    shown[..., 0] |= ~shown.any(axis=-1)
    return UviMaps(u, v, 40.0 * shown)


@pytest.fixture(scope="module")
def perfect(people, body):
    """A batch, and the outputs of a network that gets it right."""
    rng = np.random.default_rng(0)
    batch = stack([augment(person, Augmentation(), rng, 8, SIZE) for person in people[:3]])
    posed = jax.device_get(smpl_jax.forward(body, batch.pose, batch.betas))
    joints, keypoints = (points - posed.joints[:, :1] for points in posed[1:])
    in_crop, marks = (
        smpl_jax.cameras.weak_perspective(p, batch.camera) for p in (joints, keypoints)
    )
    in_crop = np.array(in_crop)
    in_crop[:, [1, 2]] = marks[:, [3, 2]]  # Heatmaps find the hips where people label them.
    batch = batch._replace(keypoints_2d=marks, keypoints_3d=keypoints + 5)

    windows = roi.Windows(np.zeros((3, 24, 2)), np.tile([0.0, 1], (3, 24, 1)))
    partial = perfect_maps(batch.uvi[:, None], joint_tables.PARTIAL_PARTS[:, None, None])
    cells = (crops.cell_centres(SIZE)[..., None, :] - in_crop[:, None, None]) * SIZE / 2
    estimates = Estimates(
        whole=perfect_maps(batch.uvi, np.arange(25)),
        coarse_logits=40 * np.eye(15)[smpl_jax.parts.COARSE[batch.uvi[..., 2]]],
        heatmaps=np.exp(-np.sum(cells**2, axis=-1) / 2),
        joints=in_crop,
        windows=windows,
        partial=partial,
    )
    matrices = Rotation.from_rotvec(batch.pose).as_matrix()
    parameters = Parameters(
        batch.camera, batch.betas, np.stack([matrices] * 2), np.stack([joints] * 2)
    )
    return batch, Outputs(estimates, parameters)


def test_the_truth_costs_nothing_and_another_person_costs_something(perfect, body):
    batch, outputs = perfect
    right = all_losses(outputs, batch, body)
    wrong = all_losses(outputs, jax.tree.map(lambda x: np.roll(x, 1, axis=0), batch), body)
    assert (wrong.pop("heatmap_entropy") > right.pop("heatmap_entropy") + 1).all()
    assert max(values.max() for values in right.values()) < 1e-5
    del wrong["orthogonality"]
    assert min(values.min() for values in wrong.values()) > 1e-3


def test_orthogonality_is_the_mean_squared_entry(perfect, body):
    batch, (estimates, parameters, _) = perfect
    doubled = Outputs(estimates, parameters._replace(matrices=2 * parameters.matrices))
    assert all_losses(doubled, batch, body)["orthogonality"] == pytest.approx([3] * 3, abs=1e-4)


def test_a_photo_trains_only_the_losses_that_its_keypoints_allow(perfect, body):
    _, outputs = perfect
    photo = unlabelled(
        8, SIZE, keypoints_2d=np.full((24, 2), 0.5), has_keypoints_2d=np.arange(24) < 3
    )
    losses = all_losses(outputs, stack([photo, unlabelled(8, SIZE), photo]), body)
    active = {name for name, values in losses.items() if values[0] > 1e-6}
    assert active == {"keypoints_2d", "joints_2d", "heatmap", "heatmap_entropy"}
    assert max(values[1] for values in losses.values()) < 1e-6


def test_a_perfect_networks_prediction_is_the_label(perfect, body):
    batch, outputs = perfect
    prediction = jax.jit(METHOD.predict)(outputs, body)
    np.testing.assert_allclose(prediction.keypoints + 5, batch.keypoints_3d, atol=1e-4)
    np.testing.assert_allclose(prediction.uvi * np.array([255, 255, 1]), batch.uvi, atol=1e-3)
    difference = Rotation.from_rotvec(np.array(prediction.pose)).inv() * Rotation.from_rotvec(
        batch.pose
    )
    assert difference.magnitude().max() < 1e-4
