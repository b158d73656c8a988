"""Prepared datasets on disk: TFDS folders of ArrayRecord files, which allow random access."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hmr_core.example import Example, unlabelled
from input_pipeline.encoding import ENCODINGS
from input_pipeline.offline_tensorflow import tf, tfds
from smpl_jax import Body, InputError

FORMAT_VERSION = 1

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


class Dataset:
    """A prepared dataset. `name` is its source's, and `sizes` has each split's length."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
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
        self.name: str = self._metadata["dataset"]
        self.sizes = {name: info.num_examples for name, info in self._builder.info.splits.items()}

    def split(self, name: str, body: Body) -> Split:
        """Open a split, or several joined by +, whose labels must not be for another body."""
        for part in name.split("+"):
            if part not in self.sizes:
                raise InputError(
                    f"{self.folder} has no {part} split, only {', '.join(self.sizes)}."
                )
            is_tied = part in self._metadata.get("body_splits", ())
            if is_tied and self._metadata["body_fingerprint"] != body.fingerprint:
                raise InputError(
                    f"{self.folder} is labelled for another body ({self._metadata['body']}) than "
                    f"this one ({body.name}), or the files beside it have changed. Give that "
                    "body, or prepare the dataset again."
                )
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        try:
            records = _Records(
                self._builder.as_data_source(name, deserialize_method=raw), self.folder
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{self.folder} is cut off or damaged. Prepare it again.") from error
        records[len(records) - 1]
        return records


class _Records(Sequence[bytes]):
    """Names the dataset and the row where a record fails its checksum."""

    def __init__(self, source: Any, folder: Path) -> None:
        self._source, self._folder = source, folder

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, row: Any) -> Any:
        row = range(len(self))[row]
        try:
            return self._source[row]
        except (OSError, RuntimeError, LookupError, ValueError) as error:
            raise InputError(
                f"{self._folder} is cut off or damaged at record {row}. Prepare it again."
            ) from error


def names(split: Split) -> list[str]:
    """The name of each example's photo or frame."""
    spec = {"name": tf.io.FixedLenFeature([], tf.string)}
    chunks = (
        [split[row] for row in range(len(split))[start : start + 256]]
        for start in range(0, len(split), 256)
    )
    return [name.decode() for x in chunks for name in tf.io.parse_example(x, spec)["name"].numpy()]


def fingerprint(split: Split) -> str:
    """Its length and some of its names. Preparing the same source again gives the same."""
    some = names([split[row] for row in range(0, len(split), max(1, len(split) // 16))])
    return f"{len(split)} examples ({zlib.crc32(repr(some).encode()):08x})"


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
