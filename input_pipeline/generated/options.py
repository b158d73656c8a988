"""Which people a config asks to have generated."""

import dataclasses
from collections.abc import Iterator

from hmr_core.example import Example
from input_pipeline.generated import backgrounds, people
from smpl_jax import Body, prior


@dataclasses.dataclass(frozen=True)
class Options:
    """The fields of `config.data.generated`.

    Attributes:
        count: People in the training split.
        held_out: People in each of the validation and test splits.
        size: The side of the stored pictures; about 1.4 times the network's input.
        backgrounds: A folder of photos without people; empty for drawn clutter.
        prior: A file from `tools/fit_pose_prior.py`; empty for the shipped one.
    """

    count: int
    held_out: int
    size: int
    backgrounds: str = ""
    prior: str = ""

    @property
    def counts(self) -> dict[str, int]:
        """The people in each split."""
        return {"train": self.count, "validation": self.held_out, "test": self.held_out}

    def generate(self, body: Body, split: str) -> Iterator[Example]:
        """A split's stored examples. The splits share no person."""
        return people.generate(
            body,
            prior.load(self.prior),
            count=self.counts[split],
            size=self.size,
            seed=list(self.counts).index(split),
            backgrounds=backgrounds.find(self.backgrounds),
        )
