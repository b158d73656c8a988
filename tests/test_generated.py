import cv2
import numpy as np
import pytest

from hmr_core.example import stack
from hmr_core.losses import true_mesh
from input_pipeline.generated import backgrounds
from input_pipeline.generated.people import generate
from smpl_jax import InputError, cameras, prior


def test_labels_agree_with_each_other_and_the_picture(people, body):
    batch = stack(people)
    np.testing.assert_allclose(true_mesh(batch, body).keypoints, batch.keypoints_3d, atol=1e-4)
    weak = cameras.weak_perspective(batch.keypoints_3d, batch.camera)
    assert 0 < np.abs(weak - batch.keypoints_2d).mean() < 0.02  # Perspective is all that differs.
    x, y = np.moveaxis(((batch.keypoints_2d[:, :12] + 1) * 96).astype(int), -1, 0)
    assert np.mean(batch.uvi[np.arange(len(x))[:, None], y, x, 2] > 0) > 0.97


def test_a_person_depends_only_on_seed_and_number(people, body):
    again, other = (next(generate(body, prior.load(), count=1, size=192, seed=s)) for s in (5, 6))
    np.testing.assert_equal(again, people[0])
    assert len({person.pose.tobytes() for person in [other, *people]}) == len(people) + 1


def test_backgrounds_come_from_a_users_photos(tmp_path):
    with pytest.raises(InputError, match="holds no photos"):
        backgrounds.find(str(tmp_path))
    cv2.imwrite(str(tmp_path / "wall.PNG"), np.full((40, 60, 3), (0, 0, 200), np.uint8))
    (tmp_path / "._wall.PNG").write_bytes(b"left by a file manager")
    photos = backgrounds.find(str(tmp_path))
    assert len(photos) == 1
    assert backgrounds.background(photos, 16, np.random.default_rng(0))[8, 8].tolist() == [
        200,
        0,
        0,
    ]
