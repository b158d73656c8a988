import jax
import numpy as np
import pytest

from hmr_core import crops
from hmr_core.example import pack_uvi, stack, unlabelled
from hmr_core.losses import true_mesh
from input_pipeline.augmentation import Augmentation, augment
from smpl_jax import cameras, raster, render

SPOILING = ("bystander", "softening", "sharpening", "fading")
CHANCES = dict.fromkeys(("flip", "occlusion", "truncation", *SPOILING), 0.5)
EVERYTHING = Augmentation(rotation=60, scale=0.25, shift=0.1, color=0.3, **CHANCES)


@pytest.fixture(scope="module")
def draw(body):
    """Every label that a batch's pose, betas and camera imply."""

    def draw(batch, size):
        mesh, projection = true_mesh(batch, body), cameras.crop_matrix(batch.camera, size)
        fragments = raster.rasterize(mesh.vertices, body.faces, projection, (size, size))
        return batch._replace(
            uvi=pack_uvi(render.uvi_map(body, fragments)),
            keypoints_3d=mesh.keypoints,
            keypoints_2d=cameras.weak_perspective(mesh.keypoints, batch.camera),
        )

    return lambda batch, size: jax.device_get(jax.jit(draw, static_argnums=1)(batch, size))


@pytest.mark.parametrize("flip", [0, 1])
def test_rendering_the_augmented_parameters_gives_the_augmented_labels(people, draw, flip):
    stored = draw(stack(people), 448)
    stored = stored._replace(image=255 * (stored.uvi[..., [2, 2, 2]] > 0).astype(np.uint8))
    amounts = Augmentation(rotation=60, scale=0.25, shift=0.1, color=0.3, flip=flip)
    rng = np.random.default_rng(flip)
    rows = [jax.tree.map(lambda x, row=row: x[row], stored) for row in range(len(people))]
    augmented = stack([augment(example, amounts, rng, 64, 64) for example in rows])
    rendered = draw(augmented, 64)

    np.testing.assert_allclose(augmented.keypoints_3d, rendered.keypoints_3d, atol=1e-4)
    np.testing.assert_allclose(augmented.keypoints_2d, rendered.keypoints_2d, atol=1e-4)
    ours, theirs = augmented.uvi[..., 2], rendered.uvi[..., 2]
    agree = (ours == theirs) & (theirs > 0)
    assert agree.sum() > 0.93 * np.sum((ours > 0) | (theirs > 0))
    assert np.abs(augmented.uvi.astype(int) - rendered.uvi)[agree, :2].mean() < 4
    assert not augmented.uvi[ours == 0].any()
    bright = augmented.image[..., 0] > augmented.image[..., 0].max((1, 2), keepdims=True) / 2
    assert np.sum(bright & (theirs > 0)) > 0.93 * np.sum(bright | (theirs > 0))


def test_truncation_zooms_in_on_the_upper_body_and_takes_the_labels_along(people, draw):
    stored, rng = draw(stack(people), 448), np.random.default_rng(0)
    rows = [jax.tree.map(lambda x, row=row: x[row], stored) for row in range(len(people))]
    plain, cut = (
        stack([augment(example, Augmentation(truncation=share), rng, 64, 64) for example in rows])
        for share in (0, 1)
    )
    rendered = draw(cut, 64)
    np.testing.assert_allclose(cut.keypoints_2d, rendered.keypoints_2d, atol=1e-4)
    assert np.mean(cut.uvi[..., 2] == rendered.uvi[..., 2]) > 0.97
    assert np.median(cut.camera[:, 0] / plain.camera[:, 0]) > 1.2
    assert np.median(cut.keypoints_2d[..., 1].max(axis=1)) > 1
    assert cut.keypoints_2d[..., 1].min() > -1


def test_colour_and_occlusion_change_only_the_image(people):
    plain, changed = (
        augment(people[0], amounts, np.random.default_rng(0), 64, 16)
        for amounts in (Augmentation(), Augmentation(occlusion=1))
    )
    assert 0.005 < np.mean(plain.image != changed.image) < 0.2
    tinted = augment(people[0], Augmentation(color=0.3), np.random.default_rng(0), 64, 16)
    gains = tinted.image.sum(axis=(0, 1)) / plain.image.sum(axis=(0, 1))
    assert np.ptp(gains) > 0.05 and np.abs(gains - 1).max() <= 0.301
    for other in (changed, tinted):
        np.testing.assert_equal(other[1:], plain[1:])


@pytest.mark.parametrize("name", SPOILING)
def test_spoiling_changes_only_the_crops_pixels(people, name):
    before = people[0].image.copy()
    plain, changed = (
        augment(people[0], Augmentation(**{name: chance}), np.random.default_rng(0), 64, 16)
        for chance in (0, 1)
    )
    np.testing.assert_equal((changed[1:], people[0].image), (plain[1:], before))
    detail = [np.abs(np.diff(x.image.astype(int), axis=1)).mean() for x in (plain, changed)]
    assert (detail[1] < detail[0]) == (name in ("softening", "fading")) and np.ptp(detail) > 0.05


def test_nobody_is_cut_off_upside_down(people):
    upended = people[0]._replace(keypoints_2d=-people[0].keypoints_2d)
    plain, cut = (
        augment(upended, Augmentation(truncation=share), np.random.default_rng(0), 64, 16)
        for share in (0, 1)
    )
    np.testing.assert_equal(cut, plain)


def test_a_flip_swaps_which_labels_exist():
    example = unlabelled(
        8, has_keypoints_2d=np.arange(24) == 0, has_keypoints_3d=np.arange(24) == 6
    )
    flipped = augment(example, Augmentation(flip=1), np.random.default_rng(0), 8, 4)
    assert np.flatnonzero(flipped.has_keypoints_2d).tolist() == [5]
    assert np.flatnonzero(flipped.has_keypoints_3d).tolist() == [11]


@pytest.mark.parametrize("seed", range(4))
def test_missing_labels_stay_blank(seed):
    augmented = augment(unlabelled(16), EVERYTHING, np.random.default_rng(seed), 8, 4)
    assert not any(field.any() for field in augmented[1:])


@pytest.mark.parametrize("size", [24, 60, 200])
def test_a_spot_stays_under_its_keypoint_at_any_zoom(size):
    y, x = np.mgrid[:301, :203] + 0.5
    image = np.exp(-((x - 80.3) ** 2 + (y - 140.8) ** 2) / 200).astype(np.float32)
    to_crop = crops.pixels_to_crop(np.array([-20.0, 10, 250, 250]))
    crop = crops.warp(image, to_crop, size)
    centre = [np.average(np.arange(size) + 0.5, weights=crop.sum(axis)) for axis in (0, 1)]
    expected = (crops.transform(to_crop, np.array([80.3, 140.8])) + 1) * size / 2
    np.testing.assert_allclose(centre, expected, atol=0.03)
