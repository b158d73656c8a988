"""Makes a dataset of generated people in the poses of motion capture.

python -m tools.draw_motion CLIP.bvh ... --out DIR [--hold-out PATTERN ...] [--backgrounds DIR]

Real poses have a structure that samples of the prior lack, and depth is learnt from it.
"""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path

from hmr_jax import runtime

_SHARD = 1000
_FIRST_SEED = 2000  # Clear of the seeds of the other generated people.


def main() -> None:
    """Write the dataset."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--hold-out", nargs="*", default=[], help="patterns of clips to leave out")
    parser.add_argument("--backgrounds", default="", help="a folder of photos without people")
    parser.add_argument("--count", type=int, default=8000)
    parser.add_argument("--size", type=int, default=236, help="the stored pictures' side")
    args = parser.parse_args()
    runtime.configure()

    import numpy as np

    import smpl_jax
    from input_pipeline import writing
    from input_pipeline.generated import backgrounds, people
    from tools.fit_pose_prior import distinct_poses

    clips = sorted(path for path in args.clips if not any(map(path.match, args.hold_out)))
    poses = np.random.default_rng(0).permutation(distinct_poses(clips))[: args.count]
    body, photos = smpl_jax.load(), backgrounds.find(args.backgrounds)

    def drawn(start: int) -> Iterator[writing.Named]:
        own, seed = poses[start : start + _SHARD].reshape(-1, 24, 3), _FIRST_SEED + start
        found = people.generate(
            body, own, count=len(own), size=args.size, seed=seed, backgrounds=photos
        )
        return ((str(number), person) for number, person in enumerate(found, start))

    shards = (
        writing.Shard("train", functools.partial(drawn, x)) for x in range(0, len(poses), _SHARD)
    )
    writing.write(args.out, "motion", shards, len(poses), writing.labelled_for(body, ["train"]))
    print(f"Wrote {args.out}: {len(poses)} people from {len(clips)} clips")


if __name__ == "__main__":
    main()
