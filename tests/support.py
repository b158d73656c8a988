"""Files in the real formats, and other helpers that several tests share."""

from pathlib import Path

import cv2
import numpy as np
import scipy.io

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"

PARENTS = [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21]


def random_model(vertices=30, joints=24, seed=0):
    """The arrays of an SMPL file, with non-zero pose blend shapes."""
    rng = np.random.default_rng(seed)
    return {
        "v_template": rng.normal(0, 0.4, (vertices, 3)),
        "shapedirs": rng.normal(0, 0.02, (vertices, 3, 10)),
        "posedirs": rng.normal(0, 0.01, (vertices, 3, 9 * (joints - 1))),
        "weights": rng.dirichlet(np.full(joints, 0.2), vertices),
        "J_regressor": rng.dirichlet(np.full(vertices, 0.2), joints),
        "kintree_table": np.array([np.resize(PARENTS, joints), range(joints)]).astype(np.uint32),
        "f": rng.integers(0, vertices, (40, 3)).astype(np.uint32),
    }


def write_lsp(folder, count, extended=False):
    """A miniature download, with a white dot on each right ankle. Returns its labels."""
    rng = np.random.default_rng(count)
    (folder / "images").mkdir(parents=True)
    labels = np.dstack([rng.uniform(8, [52, 82], (count, 14, 2)), rng.random((count, 14)) < 0.8])
    if extended:
        labels[:, 0, 2] = 1
        labels[labels[..., 2] == 0] = 0
    for row, points in enumerate(labels):
        photo = np.full((90, 60, 3), (90, 0, 0), np.uint8)
        cv2.circle(photo, points[0, :2].astype(int).tolist(), 4, (255, 255, 255), cv2.FILLED)
        cv2.imwrite(str(folder / "images" / f"im{row + 1:0{5 if extended else 4}}.jpg"), photo)
    layout = labels.transpose(1, 2, 0) if extended else labels.T
    scipy.io.savemat(folder / "joints.mat", {"joints": layout})
    return labels
