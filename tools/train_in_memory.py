"""Trains on generated people held in memory, for machines that have no TensorFlow.

python -m tools.train_in_memory --config=configs/danet.py --workdir=RUN [--config.FIELD=VALUE ...]
"""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from hmr_jax import runtime


def main() -> None:
    """Train or resume a run whose only dataset is `generated`."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", required=True)
    parser.add_argument("--workdir", type=Path, required=True)
    args, overrides = parser.parse_known_args()
    runtime.configure()

    import numpy as np

    from hmr_core.example import Example, stack
    from hmr_jax import config, stages, training
    from hmr_jax.model import Model
    from input_pipeline.augmentation import Augmentation, augment
    from input_pipeline.generated import backgrounds, people
    from input_pipeline.sampling import Sampler
    from smpl_jax import prior

    settings = config.load(args.config, overrides).to_dict()
    if any(stage.data != "generated" for stage in stages.plan(settings)):
        parser.error("only generated people can be held in memory; set --config.data.mix=generated")
    model, options, seed = Model(settings), settings["data"]["generated"], settings["seed"]
    drawn = people.generate(
        model.body,
        prior.load(options["prior"]),
        count=options["count"],
        size=options["size"],
        seed=0,
        backgrounds=backgrounds.find_photos(options["backgrounds"]),
    )
    stored, amounts = list(drawn), Augmentation(**settings["augmentation"])
    sampler = Sampler([len(stored)], [1], settings["batch_size"], seed)

    def batches(_: stages.Stage | None, steps: range) -> Iterator[Example]:
        for step in steps:
            yield stack(
                augment(
                    stored[row], amounts, np.random.default_rng([seed, step, place]), *model.sizes
                )
                for place, (_, row) in enumerate(sampler.batch(step))
            )

    with contextlib.suppress(KeyboardInterrupt):
        training.train(settings, model, args.workdir, batches, next(batches(None, range(1))).image)


if __name__ == "__main__":
    main()
