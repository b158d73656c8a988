"""Trains on datasets held in memory, for machines that have no TensorFlow.

python -m tools.train_in_memory --config=configs/danet.py --workdir=RUN [--config.FIELD=VALUE ...]

People are generated afresh. Any other dataset is NAME.npz in config.data.root, from
tools/pack_dataset.py.
"""

import argparse
import contextlib
import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hmr_jax import runtime


def main() -> None:
    """Train or resume a run."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", required=True)
    parser.add_argument("--workdir", type=Path, required=True)
    args, overrides = parser.parse_known_args()
    runtime.configure()

    from hmr_core.example import Example, stack
    from hmr_jax import config, stages, training
    from hmr_jax.model import Model, load_uv_mirror
    from input_pipeline import poses
    from input_pipeline.augmentation import Augmentation, augment_stored
    from input_pipeline.encoding import encode_images
    from input_pipeline.generated.options import Options
    from input_pipeline.sampling import Sampler, parse_mix
    from tools.pack_dataset import unpack

    settings = config.load(args.config, overrides).to_dict()
    model, seed, pool = Model(settings), settings["seed"], ThreadPoolExecutor(os.cpu_count())
    uv_mirror = load_uv_mirror(settings["body"], model.body)

    @functools.cache
    def dataset(name: str) -> list[Example]:
        if name != "generated":
            return unpack(Path(settings["data"]["root"], f"{name}.npz"))
        options = Options(**settings["data"]["generated"])
        return [encode_images(person) for person in options.generate(model.body, "train")]

    def batches(stage: stages.Stage, steps: range) -> Iterator[Example]:
        mix = [(dataset(name), weight) for name, weight in parse_mix(stage.data).items()]
        amounts = Augmentation(**stage.augmentation, uv_mirror=uv_mirror)
        sizes = model.sizes_at(stage.image_size)
        crop = functools.partial(augment_stored, amounts=amounts, sizes=sizes)
        if stage.inputs == "poses":
            known = [([x.pose for x in stored if x.has_body], weight) for stored, weight in mix]
            yield from poses.batches(known, model.body, steps, stage.batch_size, amounts, seed)
            return
        sampler = Sampler([len(x) for x, _ in mix], [w for _, w in mix], stage.batch_size, seed)
        for step in steps:
            chosen = [mix[number][0][row] for number, row in sampler.batch(step)]
            yield stack(pool.map(crop, chosen, sampler.seeds(step)))

    preview = stack(
        [augment_stored(dataset("generated")[0], (0,), Augmentation(), model.sizes)]
    ).image
    with contextlib.suppress(KeyboardInterrupt):
        training.train(settings, model, args.workdir, batches, preview)


if __name__ == "__main__":
    main()
