"""Fits the pose prior to BVH clips.

python -m tools.fit_pose_prior CLIPS... --out prior.npz [--hold-out '05_*' ...]
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.mixture import GaussianMixture

import smpl_jax
from smpl_jax import bvh, joints

# A frame counts once its pose is this far (radians, over all joints) from the clip's other kept
# frames, so that long walks and pauses do not crowd out everything else.
_NOVELTY = 0.7


def main() -> None:
    """Retarget every clip, fit the mixture, and score it on the held-out clips."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path, help="BVH files, or folders of them")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--hold-out", nargs="*", default=[], help="patterns of clips to score on")
    parser.add_argument("--components", type=int, default=32)
    args = parser.parse_args()

    paths = [path for clip in args.clips for path in (sorted(clip.rglob("*.bvh")) or [clip])]
    held_out = [path for path in paths if any(map(path.match, args.hold_out))]
    poses = distinct_poses([path for path in paths if path not in held_out])
    mixture = GaussianMixture(args.components, reg_covar=1e-3, random_state=0).fit(poses)
    np.savez_compressed(
        args.out,
        format_version=1,
        weights=mixture.weights_.astype(np.float32),
        means=mixture.means_.astype(np.float32),
        factors=np.linalg.cholesky(mixture.covariances_).astype(np.float32),
    )
    print(f"Wrote {args.out}: {len(poses)} poses from {len(paths) - len(held_out)} clips")
    if held_out:
        unseen, single = distinct_poses(held_out), GaussianMixture(1, reg_covar=1e-3).fit(poses)
        print(
            f"Log-likelihood on {len(held_out)} held-out clips: {mixture.score(unseen):.1f} "
            f"(one Gaussian: {single.score(unseen):.1f})"
        )


def distinct_poses(paths: Sequence[Path]) -> np.ndarray:
    """The distinct poses of the clips and their mirror images, as rows of 72."""
    rest = np.asarray(smpl_jax.load().joint_basis[0])
    kept = []
    for path in paths:
        try:
            # Many exporters put a rest pose in the first frame.
            clip = bvh.retarget(bvh.read(path), rest)[1:]
        except smpl_jax.InputError as error:
            sys.exit(f"Cannot use {path}: {error}")
        clip[:, 0] = _without_heading(Rotation.from_rotvec(clip[:, 0])).as_rotvec()
        while len(clip):
            kept.append(clip[0].copy())
            clip = clip[np.linalg.norm(clip - clip[0], axis=(1, 2)) > _NOVELTY]
    poses = np.stack(kept)
    return np.concatenate([poses, joints.mirror_pose(poses)]).reshape(-1, 72)


def _without_heading(root: Rotation) -> Rotation:
    return Rotation.from_quat(root.as_quat() * [0, 1, 0, 1]).inv() * root


if __name__ == "__main__":
    main()
