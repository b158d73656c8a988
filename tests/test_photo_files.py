"""Photos and files of boxes, as people really save them."""

import json
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from hmr_jax.box_files import BoxFile
from hmr_jax.scenes import Scene
from input_pipeline.photos import find_files, read_photo
from smpl_jax import InputError

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8), (96, 64))


def assert_reads_as(path, expected):
    assert np.abs(read_photo(path).rgb.astype(int) - expected).mean() < 3


@pytest.mark.parametrize(
    "saved", ["RGB.JPG", "CMYK.jpg", "RGBA.png", "RGB.webp", "RGB.heic", "RGB.avif", "CMYK.tif"]
)
def test_every_format_gives_the_same_picture(tmp_path, saved):
    Image.fromarray(RGB).convert(saved.split(".")[0]).save(tmp_path / f"写真{saved}", quality=95)
    assert_reads_as(*find_files(tmp_path), RGB)


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("picture", [RGB, RGB[..., :1]])
def test_grey_and_16_bits(tmp_path, picture, scale):
    cv2.imwrite(str(tmp_path / "a.png"), picture[..., ::-1] * scale)
    assert_reads_as(tmp_path / "a.png", picture)


def test_what_is_transparent_is_white(tmp_path):
    Image.fromarray(np.dstack([RGB, 0 * RGB[..., 0]])).save(tmp_path / "a.png")
    assert_reads_as(tmp_path / "a.png", 255)


@pytest.mark.parametrize("name", ["a.jpg", "a.heic", "a.webp"])
def test_exif_gives_the_rotation_and_the_focal_length(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 72}
    Image.fromarray(np.rot90(RGB)).save(tmp_path / name, exif=exif.tobytes(), quality=95)
    assert_reads_as(tmp_path / name, RGB)
    # The picture has the shape of 36 by 24 mm film, so 72 mm is twice its width.
    assert Scene.of(tmp_path / name).focal_length == pytest.approx(2 * 96)
    assert Scene.of(tmp_path / name, focal_length=50).focal_length == 50


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.heic", "a.webp"])
def test_a_cut_off_photo_is_refused(tmp_path, name):
    Image.fromarray(RGB).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=f"{name} is missing, cut off"):
        read_photo(path)


def test_an_absurd_size_is_refused_from_its_header(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 60_000, 60_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match="megapixels"):
        read_photo(path)


def test_hidden_files_and_folders_are_left_out(tmp_path):
    for name in ("a.jpg", "._a.jpg", ".thumbnails/a.jpg", "b.jpg/c.png", "d.txt"):
        (path := tmp_path / ".top" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert [path.name for path in find_files(tmp_path / ".top")] == ["a.jpg", "c.png"]


BOX = [10, 20, 30, 40]
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
    "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "person"}],
    "annotations": [
        {"image_id": 7, "category_id": 2, "bbox": BOX},
        {"image_id": 7, "category_id": 1, "bbox": [1, 1, 5, 5]},
        {"image_id": 7, "category_id": 2, "bbox": [1, 1, 5, 5], "iscrowd": 1},
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content", [BOX, [BOX], {"bbox": BOX}, {"a.jpg": [], "trip\\a.jpg": [BOX]}, COCO]
)
def test_each_form_of_box_file(tmp_path, content, encoding):
    (tmp_path / "boxes.json").write_text(json.dumps(content), encoding)
    assert BoxFile(tmp_path / "boxes.json").in_photo(tmp_path / "trip/a.jpg").tolist() == [BOX]


def test_openposes_folder_for_photos_and_frames(tmp_path):
    person = {"pose_keypoints_2d": [50, 20, 0.9, 40, 70, 0.8, 0, 0, 0, 60, 120, 0.7]}
    for stem, people in (("a", [person]), ("clip_000000000012", [person, person])):
        (tmp_path / f"{stem}_keypoints.json").write_text(json.dumps({"people": people}))
    assert BoxFile(tmp_path).in_photo(tmp_path / "a.jpg").tolist() == [[32, 12, 36, 116]]
    assert len(BoxFile(tmp_path).in_frame(tmp_path / "clip.mp4", 12)) == 2
    with pytest.raises(InputError, match=r"b_keypoints\.json is missing"):
        BoxFile(tmp_path).in_photo(tmp_path / "b.jpg")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10,20,30,40", "no boxes"),
        ("[[1, 2, 3]]", "four numbers"),
        ("null", "no boxes"),
        ('{"b.jpg": []}', "does not list"),
    ],
)
def test_a_bad_box_file_is_named(tmp_path, text, message):
    (tmp_path / "boxes.json").write_text(text)
    with pytest.raises(InputError, match=f"boxes.json.*{message}"):
        BoxFile(tmp_path / "boxes.json").in_photo(tmp_path / "a.jpg")
