"""Prepared datasets on disk: TFDS folders of ArrayRecord files, which allow random access."""

import abc
import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import rich.progress
from rich.console import Console

from hmr_core.example import Example, unlabelled
from input_pipeline.encoding import ENCODINGS, encode_images
from input_pipeline.offline_tensorflow import tf, tfds
from smpl_jax import Body, InputError

FORMAT_VERSION = 1

Named = tuple[str, Example]
"""An example, with the name of the photo or frame that it came from."""
Split = Sequence[bytes]
"""Serialised examples, for `parse`."""

FEATURES = tfds.features.FeaturesDict(
    {"name": tfds.features.Text()}
    | {
        field: tfds.features.Image(encoding_format=ENCODINGS[field])
        if field in ENCODINGS
        else tfds.features.Tensor(shape=blank.shape, dtype=blank.dtype.type)
        for field, blank in unlabelled()._asdict().items()
    }
)


class ExampleBuilder(tfds.core.GeneratorBasedBuilder):
    """A TFDS builder of `Example`s. A subclass says only what its splits hold."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, body: Body | None = None) -> None:
        """`body` is the one that the labels' parameters and UVI maps refer to, if any."""
        self._metadata: dict[str, int | str] = {"format_version": FORMAT_VERSION}
        if body:
            self._metadata |= {"body": body.name, "body_fingerprint": body.fingerprint}

    @abc.abstractmethod
    def splits(self) -> dict[str, tuple[int, Iterable[Named]]]:
        """Each split's length and its examples, framed with `augmentation.CONTEXT`."""

    def write(self, out: Path) -> None:
        """Build the dataset beside `out` and rename it, so that a folder there is always whole."""
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise InputError(f"{out} already exists. Delete it or choose another --out.")
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".incomplete-", dir=out.parent) as scratch:
            super().__init__(data_dir=scratch, file_format="array_record")
            with contextlib.redirect_stdout(None):  # TFDS would announce a download.
                offline = tfds.download.DownloadConfig(try_download_gcs=False)
                self.download_and_prepare(download_config=offline)
            Path(self.data_dir).replace(out)

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=FEATURES,
            metadata=tfds.core.MetadataDict(self._metadata),
            disable_shuffling=True,
        )

    def _split_generators(self, _: Any) -> dict[str, Iterator[Any]]:
        splits = self.splits().items()
        return {name: self._generate_examples(name, *split) for name, split in splits if split[0]}

    def _generate_examples(
        self, split: str, count: int, examples: Iterable[Named]
    ) -> Iterator[Any]:
        title, console = f"Preparing {self.name}:{split}", Console(stderr=True)
        for row, (name, example) in enumerate(
            rich.progress.track(examples, title, count, console=console)
        ):
            yield row, {"name": name, **encode_images(example)._asdict()}


class Dataset:
    """A prepared dataset. `name` is its builder's, and `sizes` has each split's length."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._builder = tfds.builder_from_directory(folder)
            self._metadata = dict(self._builder.info.metadata or {})
        except (OSError, ValueError) as error:
            raise InputError(
                f"{folder} is not a prepared dataset. Make one with `hmr-jax data prepare`."
            ) from error
        if (version := self._metadata.get("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {version}, and this release reads "
                f"{FORMAT_VERSION}. Upgrade hmr-jax, or prepare the dataset again."
            )
        self.name: str = self._builder.name
        self.sizes = {name: info.num_examples for name, info in self._builder.info.splits.items()}

    def split(self, name: str, body: Body) -> Split:
        """Open a split, making sure that its labels were not made for another body."""
        if self._metadata.get("body_fingerprint", body.fingerprint) != body.fingerprint:
            raise InputError(
                f"{self._folder} is labelled for another body ({self._metadata['body']}) than "
                f"this run's ({body.name}). Set config.body, or prepare the dataset again."
            )
        if name not in self.sizes:
            raise InputError(f"{self._folder} has no {name} split, only {', '.join(self.sizes)}.")
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        try:
            records = self._builder.as_data_source(name, deserialize_method=raw)
            records[len(records) - 1]
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{self._folder} is cut off or damaged. Prepare it again.") from error
        return records


def parse(records: Any) -> Example:
    """Tensors from a batch of serialised examples. The images stay encoded."""
    blanks = unlabelled()._asdict()
    stored = {"f": tf.float32, "b": tf.int64}
    spec = {
        field: tf.io.FixedLenFeature([], tf.string)
        if field in ENCODINGS
        else tf.io.FixedLenFeature(blank.shape, stored[blank.dtype.kind])
        for field, blank in blanks.items()
    }
    parsed = tf.io.parse_example(records, spec)
    return Example(
        **{k: tf.cast(v, tf.bool) if v.dtype == tf.int64 else v for k, v in parsed.items()}
    )


def parse_names(records: Any) -> Any:
    """The names in a batch of serialised examples."""
    return tf.io.parse_example(records, {"name": tf.io.FixedLenFeature([], tf.string)})["name"]
