"""Times the fitter on bodies that it must recover, and measures how well it does.

python -m benchmarks.fitting
"""

import time

import jax
import numpy as np
from scipy.spatial.transform import Rotation

import smpl_jax
from hmr_jax import metrics
from smpl_jax import fitting, joints, prior

COUNT, ROUNDS = 512, 3


def main() -> None:
    """Print one row for each kind of target."""
    body, pose_prior, rng = smpl_jax.load(), prior.load(), np.random.default_rng(7)
    keys = jax.random.split(jax.random.key(7), COUNT)
    pose = np.array(jax.vmap(prior.sample, (None, 0))(pose_prior, keys))
    pose[:, 0] = Rotation.random(COUNT, rng=rng).as_rotvec()
    true = jax.device_get(smpl_jax.forward(body, pose, rng.normal(size=(COUNT, 10))))
    some = np.arange(0, true.vertices.shape[1], 20)
    targets = {
        "24 joints": fitting.on_named(body, joints.SKELETON, true.joints, 0.005, joints.SKELETON),
        f"{len(some)} vertices": fitting.on_vertices(some, true.vertices[:, some], 0.005),
        "14 2D keypoints": fitting.on_named(body, joints.LSP, true.keypoints[:, :14, :2], 0.015),
    }

    print("| Target | Fits a second | Joint error | Vertex error |\n|---|---|---|---|")
    for name, target in targets.items():
        seconds = []
        for _ in range(1 + ROUNDS):
            start = time.perf_counter()
            fit = jax.block_until_ready(fitting.fit(body, pose_prior, [target]))
            seconds.append(time.perf_counter() - start)
        found = jax.device_get(smpl_jax.forward(body, fit.pose, fit.betas))
        errors = []
        for ours, theirs in ((found.joints, true.joints), (found.vertices, true.vertices)):
            # A picture says nothing of size or place.
            ours = (
                metrics.align(ours, theirs) if target.is_flat else ours + fit.translation[:, None]
            )
            errors.append(f"{1000 * metrics.distances(ours, theirs).mean():.1f} mm")
        print(f"| {name} | {COUNT / np.median(seconds[1:]):.0f} | {' | '.join(errors)} |")


if __name__ == "__main__":
    main()
