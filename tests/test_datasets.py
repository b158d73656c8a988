import dataclasses
import shutil

import numpy as np
import pytest

pytest.importorskip("tensorflow_datasets")

import smpl_jax
from input_pipeline import conversion, sources, stream
from input_pipeline.augmentation import Augmentation
from input_pipeline.datasets import Dataset
from input_pipeline.generated import builder
from input_pipeline.generated.options import Options
from smpl_jax import InputError
from tests.support import write_lsp


def prepare(name, source, out):
    conversion.convert(name, sources.SOURCES[name], sources.Download(source, smpl_jax.load()), out)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("datasets")


@pytest.fixture(scope="module")
def labels(folder):
    labels = {
        "lsp": write_lsp(folder / "lsp source", 1003),
        "lspet": write_lsp(folder / "lspet source", 9, extended=True),
    }
    prepare("lsp", folder / "lsp source", folder / "lsp")
    prepare("lspet", folder / "lspet source", folder / "lspet")
    return labels


@pytest.fixture(scope="module")
def generated(folder, body):
    return Dataset(builder.cached(body, Options(count=6, held_out=3, size=192), folder))


@pytest.mark.parametrize(
    ("name", "split", "rows"),
    [
        ("lsp", "validation", slice(0, 1000, 5)),
        ("lsp", "test", slice(1000, None)),
        ("lspet", "train", slice(None)),
    ],
)
def test_labels_come_back_in_order_and_on_the_picture(folder, labels, body, name, split, rows):
    batches = list(
        stream.evaluation_batches(Dataset(folder / name).split(split, body), 7, (64, 16))
    )
    image, box, points, known, *others = (
        np.concatenate(field) for field in zip(*batches, strict=True)
    )
    expected = labels[name][rows]
    marked = expected[..., 2] > 0 if name == "lspet" else np.ones(expected.shape[:2], bool)
    np.testing.assert_array_equal(known, np.pad(marked, ((0, 0), (0, 10))))
    pixels = box[:, None, :2] + (points[:, :14] + 1) / 2 * box[:, None, 2:]
    np.testing.assert_allclose(pixels[marked], expected[marked, :2], atol=1e-3)
    x, y = ((points[:, 0] + 1) * 32).astype(int).T
    assert image[np.arange(len(x)), y, x].min() > 200
    assert image[:, 32, 32].mean(axis=0).argmax() == 2  # The photos are blue.
    assert not any(field.any() for field in others)


def test_lsp_training_leaves_out_every_fifth_and_crops_the_whole_photo(folder, labels, body):
    dataset = Dataset(folder / "lsp")
    assert dataset.sizes == {"train": 800, "validation": 200, "test": 3}
    batch = next(stream.evaluation_batches(dataset.split("train", body), 5, (64, 16)))
    np.testing.assert_allclose(batch.box, [[-15, 0, 90, 90]] * 5, atol=1e-4)
    np.testing.assert_allclose(
        45 * (batch.keypoints_2d[:, 0, 1] + 1), labels["lsp"][[1, 2, 3, 4, 6], 0, 1], atol=1e-3
    )


def test_the_stream_mixes_resumes_and_shards(folder, labels, generated, body):
    mix = [(generated.split("train", body), 3), (Dataset(folder / "lspet").split("train", body), 1)]

    def batches(steps, **hosts):
        amounts = Augmentation(rotation=30, flip=0.5, color=0.2, occlusion=0.5)
        settings = {"batch_size": 8, "sizes": (32, 8), "augmentation": amounts, "seed": 1}
        return list(stream.training_batches(mix, steps, **settings, **hosts))

    whole = batches(range(4))
    assert [batch.has_body.sum() for batch in whole] == [6] * 4
    assert all(batch.uvi[batch.has_uvi].any(axis=(1, 2, 3)).all() for batch in whole)
    assert len({image.tobytes() for batch in whole for image in batch.image}) == 32
    np.testing.assert_equal(batches(range(2, 4)), whole[2:])
    halves = [batches(range(3, 4), host=host, hosts=2)[0] for host in (0, 1)]
    np.testing.assert_equal([np.concatenate(f) for f in zip(*halves, strict=True)], list(whole[3]))


def test_generated_splits_share_nobody(generated, body):
    splits = [generated.split(name, body) for name in ("train", "validation", "test")]
    poses = np.concatenate([next(stream.evaluation_batches(s, 8, (8, 4))).pose for s in splits])
    assert len(np.unique(poses, axis=0)) == 12


def test_labels_for_another_body_and_a_missing_split_are_refused(generated, body):
    with pytest.raises(InputError, match="labelled for another body"):
        generated.split("train", dataclasses.replace(body, fingerprint="other"))
    with pytest.raises(InputError, match="has no dev split"):
        generated.split("dev", body)


def test_a_failed_conversion_names_the_file_and_can_be_run_again(tmp_path):
    write_lsp(tmp_path / "source", 4)
    photo = tmp_path / "source/images/im0003.jpg"
    photo.write_bytes((whole := photo.read_bytes())[:-200])
    with pytest.raises(InputError, match=r"im0003\.jpg"):
        prepare("lsp", tmp_path / "source", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    photo.write_bytes(whole)
    prepare("lsp", tmp_path / "source", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]


def test_mistaken_folders_are_named(folder, labels):
    with pytest.raises(InputError, match="lsp or lspet"):
        prepare("lsp", folder / "lspet source", folder / "new")
    with pytest.raises(InputError, match=r"joints\.mat is missing"):
        prepare("lspet", folder, folder / "new")
    with pytest.raises(InputError, match="already exists"):
        prepare("lsp", folder / "lsp source", folder / "lspet")
    with pytest.raises(InputError, match="not a prepared dataset"):
        Dataset(folder / "lsp source")


def test_a_cut_off_dataset_is_refused(folder, labels, body, tmp_path):
    shutil.copytree(folder / "lspet", tmp_path / "copy")
    shard = next((tmp_path / "copy").glob("*array_record*"))
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut off or damaged"):
        Dataset(tmp_path / "copy").split("train", body)


def test_a_corrupt_record_is_named_and_never_skipped(folder, labels, body, tmp_path):
    shutil.copytree(folder / "lspet", tmp_path / "copy")
    shard = next((tmp_path / "copy").glob("*array_record*"))
    content = bytearray(shard.read_bytes())
    content[3000] ^= 1
    shard.write_bytes(content)
    with pytest.raises(InputError, match=r"copy is cut off or damaged at record [01]"):
        list(stream.evaluation_batches(Dataset(tmp_path / "copy").split("train", body), 4, (8, 8)))


def test_a_stopped_conversion_resumes_after_its_finished_shards(tmp_path, body):
    write_lsp(tmp_path / "source", 6)
    first, held_out = (tmp_path / f"source/images/im000{n}.jpg" for n in (2, 6))
    whole = held_out.read_bytes()
    held_out.write_bytes(whole[:-200])
    with pytest.raises(InputError, match=r"im0006\.jpg"):
        prepare("lsp", tmp_path / "source", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    held_out.write_bytes(whole)
    first.write_bytes(b"")  # Reading it again would fail.
    prepare("lsp", tmp_path / "source", tmp_path / "out")
    assert Dataset(tmp_path / "out").sizes == {"train": 4, "validation": 2}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]
