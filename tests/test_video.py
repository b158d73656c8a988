"""Frames, identities and smoothing, with no network."""

import dataclasses

import av
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hmr_jax.video import smoothing, tracking, writing
from input_pipeline.videos import Frame, Video
from smpl_jax import InputError
from tests.support import walkers, write_video

UNEVEN = [0, 0.1, 0.14, 0.4, 0.5]
MARKED = np.zeros((32, 48, 3), np.uint8)
MARKED[:16, :16, 0] = 255
CLOTHES = {(200, 30, 30): 0, (30, 30, 200): 1}


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_frames_come_upright_and_at_their_own_times(tmp_path, rotation):
    stored = np.rot90(MARKED, -rotation // 90).copy()
    video = Video(write_video(tmp_path / "a:b.mov", [stored] * 5, UNEVEN, rotation))
    assert video.size == (48, 32)
    np.testing.assert_allclose([frame.time for frame in video], UNEVEN, atol=1e-6)
    assert all(np.abs(frame.rgb.astype(int) - MARKED).mean() < 3 for frame in video)


def test_pixels_are_made_square(tmp_path):
    assert Video(write_video(tmp_path / "a.mp4", [MARKED], [0], aspect=2)).size == (96, 32)


def test_a_written_video_keeps_its_times_and_suits_browsers(tmp_path):
    odd = (Frame(number, time, MARKED[1:, 1:]) for number, time in enumerate(UNEVEN))
    writing.write(path := tmp_path / "a.mp4", odd, rate=10)
    np.testing.assert_allclose([frame.time for frame in Video(path)], UNEVEN, atol=1e-4)
    with av.open(path) as file:
        codec = file.streams[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_what_is_no_whole_video_is_refused(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), np.uint8)
    writing.write(tmp_path / "real.mp4", (Frame(n, n / 10, x) for n, x in enumerate(noise)), 10)
    whole = (tmp_path / "real.mp4").read_bytes()
    for content in (b"", whole[: len(whole) // 2], b"ffconcat version 1.0\nfile real.mp4\n"):
        (tmp_path / "a.mp4").write_bytes(content)
        with pytest.raises(InputError, match=r"a\.mp4 is .*cut off"):
            list(Video(tmp_path / "a.mp4"))


def film(paths, count):
    """Coloured blocks at 10 frames a second. A path gives the left edge, or None when hidden."""
    for number in range(count):
        picture = np.full((120, 400, 3), 128, np.uint8)
        for color, path in zip(CLOTHES, paths, strict=False):
            if (left := path(number)) is not None:
                picture[10:110, left : left + 40] = color
        yield Frame(number, number / 10, picture)


def find_blocks(picture):
    columns = (np.flatnonzero((picture[60] == color).all(axis=-1)) for color in CLOTHES)
    boxes = [(x[0], 10, len(x), 100) for x in columns if len(x) > 15]
    return np.reshape(sorted(boxes), (-1, 4)).astype(float)


def identities(paths, count):
    """For each colour, the identity that it has in each frame where it has a box."""
    found = [{} for _ in paths]
    for scene in tracking.scenes(tracking.detected(film(paths, count), find_blocks), None):
        for box, track in zip(scene.boxes, scene.tracks, strict=True):
            found[CLOTHES[tuple(scene.image[60, int(box[0] + box[2] / 2)])]][scene.frame] = track
    return found


def test_slow_motion_needs_few_detections_and_arrivals_are_found_to_the_frame():
    looks = []

    def detect(picture):
        looks.append(1)
        return find_blocks(picture)

    sighted = list(tracking.detected(film([lambda n: n if 13 <= n < 70 else None], 85), detect))
    assert [frame.number for frame, _ in sighted] == list(range(85))
    lefts = {frame.number: boxes[0, 0] for frame, boxes in sighted if len(boxes)}
    assert lefts == pytest.approx({n: n for n in range(13, 70)})
    assert len(looks) < 20


def test_a_still_picture_needs_few_detections_and_a_change_is_still_seen():
    looks = []

    def detect(picture):
        looks.append(1)
        return find_blocks(picture)

    frames = list(film([lambda n: 100, lambda n: 300 if n >= 43 else None], 80))
    for frame, boxes in tracking.detected(frames, detect):
        np.testing.assert_allclose(sorted(boxes.tolist()), find_blocks(frame.rgb))
    assert len(looks) < 11  # One every stride, and the halving, would be 14.


@pytest.mark.parametrize("mistaken", [0, 40])
def test_one_mistaken_look_at_a_still_picture_is_not_held(mistaken):
    frames = list(film([], 80))

    def detect(picture):
        return np.tile([10.0, 10, 40, 100], (int(picture is frames[mistaken].rgb), 1))

    assert [x.number for x, boxes in tracking.detected(frames, detect) if len(boxes)] == [mistaken]


def test_someone_who_vanishes_on_the_spot_is_not_held():
    (seen,) = identities([lambda n: 100 if n < 19 else None], 40)
    assert seen.keys() == set(range(19))


def test_people_who_cross_keep_their_identities():
    first, second = identities([lambda n: 10 + 8 * n, lambda n: 340 - 8 * n], 41)
    assert len(second) == 41 and 35 < len(first) < 41
    assert (set(first.values()), set(second.values())) == ({0}, {1})


@pytest.mark.parametrize(("hidden", "expected"), [(range(10, 22), {0}), (range(10, 40), {0, 1})])
def test_an_identity_lasts_through_a_short_gap_which_stays_empty(hidden, expected):
    (seen,) = identities([lambda n: None if n in hidden else 4 * n], 50)
    assert seen.keys() == set(range(50)) - set(hidden)
    assert set(seen.values()) == expected


def test_a_stranger_does_not_inherit_an_identity():
    first, second = identities(
        [lambda n: 50 if n < 10 else None, lambda n: 50 if n > 18 else None], 30
    )
    assert (set(first.values()), set(second.values())) == ({0}, {1})


def test_glimpses_are_dropped(body):
    people = walkers(body, np.arange(9) / 10, 10, absent=[(frame, 0) for frame in range(2, 9)])
    kept = tracking.without_glimpses(people, 9)
    assert kept.track.tolist() == [0] * 9
    np.testing.assert_array_equal(kept.pose, people[people.track == 1].pose)


def test_a_head_at_the_edge_is_dropped_but_someone_far_away_is_not(body):
    people = walkers(body, np.arange(9) / 10, 10)
    people.box[:] = (100, 100, 80, 300)
    people.box[:2] = (100, 440, 80, 40), (100, 100, 12, 40)
    assert tracking.without_glimpses(people, 9).track.tolist() == people.track[1:].tolist()


@pytest.mark.parametrize("jitter", [0, 0.4])
def test_the_filter_halves_its_cutoff_and_has_no_lag(jitter):
    time = (np.arange(600) + jitter * np.random.default_rng(0).uniform(-1, 1, 600)) / 100
    waves = np.sin(2 * np.pi * time[:, None] * [0.3, 2, 10])
    smooth = smoothing.low_pass(time, waves, 2, np.ones(600))
    np.testing.assert_allclose(smooth[100:-100], waves[100:-100] * [1, 0.5, 0], atol=0.04)


def test_smoothing_recovers_the_motion_through_noise_and_a_blunder(body):
    true, rng = walkers(body, np.arange(90) / 30, 30), np.random.default_rng(0)
    noise = Rotation.from_rotvec(rng.normal(0, 0.04, true.pose.shape))
    pose = (Rotation.from_rotvec(true.pose) * noise).as_rotvec()
    pose[80, 0] = (Rotation.from_rotvec(pose[80, 0]) * Rotation.from_rotvec([0, 3, 0])).as_rotvec()
    noisy = dataclasses.replace(
        true,
        pose=pose,
        betas=true.betas + rng.normal(0, 0.2, true.betas.shape),
        translation=true.translation * rng.normal(1, 0.02, (len(true), 1)),
    )
    steady = smoothing.steady(noisy, smooth=True)
    before, after = (np.linalg.norm(x.joints - true.joints, axis=-1) for x in (noisy, steady))
    assert after.mean() < 0.45 * before.mean() and after[80].max() < 0.1
    assert len(np.unique(steady.betas, axis=0)) == 2


def test_one_shape_keeps_each_mesh_on_its_person(body):
    people = walkers(body, np.arange(5) / 10, 10)
    people.betas[0, 0] += 2
    shaped = smoothing.steady(people, smooth=False)
    unmoved = dataclasses.replace(people, betas=shaped.betas)
    ours, naive = (
        np.abs(x.keypoints_2d - people.keypoints_2d)[0].mean() for x in (shaped, unmoved)
    )
    assert ours < 0.5 * naive
