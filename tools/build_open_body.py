"""Builds the open body from the `anny` package and prints how well it fits.

pip install ".[tools]" && python -m tools.build_open_body
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.optimize
import trimesh

from smpl_jax import NUM_BETAS, joints
from smpl_jax.loading import OPEN_BODY
from tools.open_body import charts, decimation, population

VERTICES = 6890
FITTED, HELD_OUT = slice(0, 500), slice(500, 600)
CREDIT = "Derived from Anny 0.6.2 (NAVER Corp., Apache-2.0) and MakeHuman's assets (CC0)."


def main() -> None:
    """Write the body in SMPL's .npz layout, with charts, keypoint regressors and a mirror map."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=OPEN_BODY)
    out = parser.parse_args().out

    people = population.sample(HELD_OUT.stop, seed=0)
    dense = people.vertices[FITTED].mean(axis=0)
    kept, faces = np.unique(
        decimation.decimate(dense, people.faces, people.mirror, VERTICES), return_inverse=True
    )
    faces, mirror = faces.reshape(-1, 3), np.searchsorted(kept, people.mirror[kept])
    shapes, template, weights = people.vertices[:, kept], dense[kept], people.weights[kept]
    # Ties at the cut are dropped together, so that the midline stays symmetric.
    weights = np.where(weights > np.sort(weights)[:, -5:-4], weights, 0)
    weights /= weights.sum(axis=1, keepdims=True)

    pivots = dict(zip(joints.SKELETON, people.joints.swapaxes(0, 1), strict=True))
    joint_regressor = np.stack(list(_regressors("Joint", pivots, shapes, mirror).values()))
    on_head = weights[:, joints.SKELETON.index("head")] > 0.9
    head_points = _head_points(people)
    keypoints = _regressors("Keypoint", head_points, shapes, mirror, allowed=on_head)
    face_part, face_uv = charts.build(template, faces, weights, joint_regressor @ template)
    arrays = {
        "v_template": template,
        "shapedirs": _shape_directions(shapes, trimesh.Trimesh(template, faces, process=False)),
        "posedirs": np.zeros((VERTICES, 3, 207)),
        "J_regressor": joint_regressor,
        "weights": weights,
        "face_uv": face_uv,
        **{f"keypoint_{name}": row for name, row in keypoints.items()},
    }
    np.savez_compressed(
        out,
        **{name: array.astype(np.float32) for name, array in arrays.items()},
        f=faces.astype(np.int32),
        kintree_table=np.array([joints.PARENTS, range(24)]),
        face_part=face_part.astype(np.uint8),
        **_hip_pivots(),
        mirror=mirror.astype(np.int32),
        credit=CREDIT,
    )
    print(f"Wrote {out}: {len(template)} vertices, {len(faces)} faces")


def _shape_directions(shapes: np.ndarray, mean: trimesh.Trimesh) -> np.ndarray:
    """Area-weighted principal components, scaled so that betas have unit variance."""
    root_area = np.sqrt(mean.faces_sparse @ mean.area_faces)[:, None]
    offsets = shapes - mean.vertices
    weighted = (offsets * root_area).reshape(len(shapes), -1)
    scores, spread, axes = np.linalg.svd(weighted[FITTED], full_matrices=False)
    scores, axes = scores[:, :NUM_BETAS], axes[:NUM_BETAS]
    signs = np.sign(scores.T @ np.ptp(offsets[FITTED, :, 1] + mean.vertices[:, 1], axis=1))
    directions = np.einsum("pvc,pk->vck", offsets[FITTED], scores * signs) / np.sqrt(len(scores))

    missed = weighted[HELD_OUT] - weighted[HELD_OUT] @ axes.T @ axes
    error = np.linalg.norm(missed.reshape(len(missed), -1, 3) / root_area, axis=-1).mean()
    share = np.sum(spread[:NUM_BETAS] ** 2) / np.sum(spread**2)
    print(f"Betas: {share:.1%} of the variance, {1000 * error:.1f} mm on held-out people")
    return directions


def _head_points(people: population.Population) -> dict[str, np.ndarray]:
    """Anny's face points, the crown, and the two points of the head that Human3.6M marks."""
    height = np.where(people.vertices[0, :, 0] == 0, people.vertices[0, :, 1], -np.inf)
    crown = people.vertices[:, height.argmax()]
    between_ears = (people.landmarks["left_ear"] + people.landmarks["right_ear"]) / 2
    return people.landmarks | {
        "head_top": crown,
        "head": 0.7 * crown + 0.3 * between_ears,
        "jaw": 0.7 * people.landmarks["nose"]
        + 0.3 * people.joints[:, joints.SKELETON.index("neck")],
    }


def _hip_pivots() -> dict[str, np.ndarray]:
    """People mark hips 3.5 cm below these pivots and 2 cm inside them, as measured on LSP.

    Taken for the pivots, such labels make a fitted body bend its knees to shorten its legs.
    """
    left = np.zeros(len(joints.SKELETON), np.float32)
    left[joints.indices(("left_hip", "left_knee", "right_hip"), joints.SKELETON)] = 0.82, 0.09, 0.09
    right = left[joints.mirror_indices(joints.SKELETON)]
    return {"pivots_left_hip": left, "pivots_right_hip": right, "pivots_pelvis": (left + right) / 2}


def _regressors(
    label: str,
    targets: dict[str, np.ndarray],
    shapes: np.ndarray,
    mirror: np.ndarray,
    allowed: np.ndarray | bool = True,
) -> dict[str, np.ndarray]:
    """Sparse convex weights on the nearby vertices that place each target on every body."""
    rows = {}
    for name, target in targets.items():
        distance = np.linalg.norm(shapes[0] - target[0], axis=1)
        near = np.argsort(np.where(allowed, distance, np.inf))[:400]
        offsets = (
            (shapes[FITTED, near] - target[FITTED, None]).swapaxes(1, 2).reshape(-1, len(near))
        )
        system, wanted = np.vstack([offsets, np.ones(len(near))]), np.eye(len(offsets) + 1)[-1]
        rows[name] = np.bincount(near, scipy.optimize.nnls(system, wanted)[0], len(mirror))
    direct = np.stack(list(rows.values()))
    both = direct + direct[joints.mirror_indices(list(rows))][:, mirror]
    both[both < 5e-3] = 0
    both /= both.sum(axis=1, keepdims=True)
    truth = np.stack(list(targets.values()), axis=1)
    error = 1000 * np.linalg.norm(both @ shapes[HELD_OUT] - truth[HELD_OUT], axis=-1)
    print(f"{label} regressor: {error.mean():.1f} mm mean, {error.max():.1f} mm worst, held out")
    return dict(zip(rows, both, strict=True))


if __name__ == "__main__":
    main()
