"""Miniature downloads in the real formats, from known bodies and cameras.

They follow the formats' descriptions, and share no table with the readers. Every picture has a
white dot on the right wrist, which moves from frame to frame. Each writer returns, for each split,
the `Shot`s that a conversion should give, in order.
"""

import json
import pickle
import struct
from typing import NamedTuple

import av
import cdflib.cdfwrite
import cv2
import h5py
import numpy as np
import scipy.io
from scipy.spatial.transform import Rotation

import smpl_jax
from smpl_jax.loading import OPEN_BODY

SIDE, FOCAL, CENTRE = 256, 330.0, np.array([131.0, 124.0])
RIGHT_FIRST = """
    pelvis rhip rknee rankle lhip lknee lankle spine neck jaw head lshoulder lelbow lwrist
    rshoulder relbow rwrist
""".split()
LEFT_FIRST = "pelvis lhip lknee lankle rhip rknee rankle".split() + RIGHT_FIRST[7:]
J24 = """
    rankle rknee rhip lhip lknee lankle rwrist relbow rshoulder lshoulder lelbow lwrist neck top
    pelvis thorax spine jaw head nose leye reye lear rear
""".split()
PIVOTS = dict(
    zip(RIGHT_FIRST, [0, 2, 5, 8, 1, 4, 7, 6, 12, 15, 15, 16, 18, 20, 17, 19, 21], strict=True)
)
H36M_NODES = """
    pelvis rhip rknee rankle - - lhip lknee lankle - - - spine neck jaw head
    - lshoulder lelbow lwrist - - - - - rshoulder relbow rwrist - - - -
""".split()
CAMERAS = ["54138969", "55011271", "58860488", "60457274"]


class Shot(NamedTuple):
    """One person before one camera. `joints` are in its axes, in `RIGHT_FIRST` order."""

    joints: np.ndarray
    vertices: np.ndarray
    pose: np.ndarray
    betas: np.ndarray
    shift: np.ndarray
    world_pose: np.ndarray
    world_shift: np.ndarray

    @property
    def pixels(self):
        return project(self.joints)

    @property
    def picture(self):
        rgb = np.full((SIDE, SIDE, 3), 60, np.uint8)
        return cv2.circle(rgb, self.pixels[16].astype(int).tolist(), 4, (255,) * 3, cv2.FILLED)


def project(points):
    return FOCAL * points[:, :2] / points[:, 2:] + CENTRE


def pick(values, names):
    """From `RIGHT_FIRST` to these names. Others get the pelvis, which would be noticed."""
    return values[[RIGHT_FIRST.index(name) if name in RIGHT_FIRST else 0 for name in names]]


def extrinsics(camera):
    return Rotation.from_euler("XY", [np.pi + 0.1, 0.7 * camera]), np.array([0.3, 0.1, 3.4])


def write_smpl(folder):
    """The open body dressed as a licensed download, with every file that goes beside one."""
    folder.mkdir()
    file = dict(np.load(OPEN_BODY))
    model = {
        k: file[k]
        for k in (
            "v_template",
            "shapedirs",
            "posedirs",
            "weights",
            "f",
            "J_regressor",
            "kintree_table",
        )
    }
    for name, scale in (
        ("SMPL_NEUTRAL", 1),
        ("basicmodel_m_lbs_10_207_0_v1.0.0", 1.06),
        ("SMPL_FEMALE", 0.93),
    ):
        np.savez(folder / f"{name}.npz", **model | {"v_template": scale * model["v_template"]})
    rows = {name: file["J_regressor"][pivot] for name, pivot in PIVOTS.items()}
    rows |= {
        "jaw": file["keypoint_jaw"],
        "head": file["keypoint_head"],
        "top": file["keypoint_head_top"],
    }
    rows["thorax"] = (rows["lshoulder"] + rows["rshoulder"]) / 2
    np.save(
        folder / "J_regressor_h36m.npy", np.asfortranarray([rows[x] for x in LEFT_FIRST], float)
    )
    np.save(
        folder / "J_regressor_extra.npy",
        [rows[x] for x in "rhip lhip neck top pelvis thorax spine jaw head".split()],
    )

    # These charts have U and V exchanged, so their mirror image reverses V.
    kept = np.random.default_rng(0).permutation(len(file["f"]))[2:]
    v, u = np.roll(file["face_uv"][kept], 1, axis=1).reshape(-1, 2).T.astype(float)
    charts = {
        "All_vertices": np.roll(file["f"][kept], 1, axis=1).reshape(1, -1) + 1,
        "All_U_norm": u[:, None],
        "All_V_norm": v[:, None],
    }
    charts |= {
        "All_Faces": np.arange(len(u)).reshape(-1, 3) + 1,
        "All_FaceIndices": file["face_part"][kept, None],
    }
    scipy.io.savemat(folder / "UV_Processed.mat", charts)
    by_row, by_column = np.indices((256, 256)) / 255
    tables = {"U_transforms": cells([by_column] * 24).T, "V_transforms": cells([1 - by_row] * 24).T}
    scipy.io.savemat(folder / "UV_symmetry_transforms.mat", tables, do_compression=True)
    return folder / "SMPL_NEUTRAL.npz"


class Studio:
    """Films someone who turns and waves."""

    def __init__(self, model):
        self.body = smpl_jax.load(model)
        rows = np.load(model.parent / "J_regressor_h36m.npy")
        self._regressor = rows[[LEFT_FIRST.index(name) for name in RIGHT_FIRST]]

    def shot(self, frame, camera=0):
        pose, betas = np.zeros((24, 3)), np.linspace(-1, 1, 10)
        pose[0, 1], pose[17, 2], pose[4, 0], pose[1, 0] = (
            0.05 * frame,
            np.sin(0.9 * frame),
            0.6,
            -0.4,
        )
        shift, (turn, place) = np.array([0.01 * frame, 0, 0.1]), extrinsics(camera)
        mesh = smpl_jax.forward(self.body, pose, betas)
        vertices = turn.apply(np.array(mesh.vertices) + shift) + place
        seen, root = pose.copy(), np.array(mesh.joints[0])
        seen[0] = (turn * Rotation.from_rotvec(pose[0])).as_rotvec()
        moved = turn.apply(shift + root) - root + place
        return Shot(self._regressor @ vertices, vertices, seen, betas, moved, pose, shift)


def cells(arrays):
    column = np.empty((len(arrays), 1), object)
    for row, array in enumerate(arrays):
        column[row, 0] = array
    return column


def fresh(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_picture(path, shot):
    cv2.imwrite(str(fresh(path)), shot.picture)


def write_movie(path, shots, codec):
    with av.open(fresh(path), "w") as file:
        stream = file.add_stream(codec, 50, width=SIDE, height=SIDE, bit_rate=4_000_000)
        for shot in shots:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(shot.picture, "rgb24")))
        file.mux(stream.encode())


def write_cdf(path, values):
    spec = {
        "Variable": "Pose",
        "Data_Type": 45,
        "Num_Elements": 1,
        "Rec_Vary": True,
        "Dim_Sizes": list(values.shape),
    }
    with cdflib.cdfwrite.CDF(fresh(path)) as file:
        file.write_var(spec, var_data=values[None])


def open_matlab_73(path):
    with h5py.File(fresh(path), "w", userblock_size=512):
        pass
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return h5py.File(path, "r+")


class Python2Pickler(pickle._Pickler):
    """Writes bytes and text alike as Python 2's str, as arrays' data then was."""

    def save_string(self, value):
        raw = value.encode("latin1") if isinstance(value, str) else value
        self.write(pickle.BINSTRING + struct.pack("<i", len(raw)) + raw)

    dispatch = pickle._Pickler.dispatch | {bytes: save_string, str: save_string}


def write_pickle(path, value):
    with fresh(path).open("wb") as file:
        Python2Pickler(file, protocol=2).dump(value)
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))


def write_h36m(root, studio, fetched=False, mosh=False):
    takes = [("S1", "TakingPhoto 1", 1, "train"), ("S9", "Greeting", 0, "test_other")]
    takes += [("S9", "Greeting", 3, "test_frontal"), ("S11", "WalkDog 1", 3, "test_frontal")]
    expected = {}
    for subject, sequence, camera, split in takes:
        shots, stem = (
            [studio.shot(frame, camera) for frame in range(16)],
            f"{sequence}.{CAMERAS[camera]}",
        )
        folder = root / "extracted" / subject if fetched else root / subject
        write_movie(folder / f"Videos/{stem}.mp4", shots, "libx264")
        shots = shots[:14]  # Pose files are shorter than their videos.
        poses = f"{folder}/Poses_" if fetched else f"{folder}/MyPoseFeatures/"
        for kind, values in (
            ("D3_Positions_mono", [1000 * x.joints for x in shots]),
            ("D2_Positions", [x.pixels for x in shots]),
        ):
            write_cdf(
                root / f"{poses}{kind}/{stem}.cdf",
                np.array([pick(x, H36M_NODES).ravel() for x in values]),
            )
        if not fetched:
            with open_matlab_73(folder / f"MySegmentsMat/ground_truth_bb/{stem}.mat") as file:
                mask = np.zeros((SIDE, SIDE), np.uint8)
                mask[20:240, 80:230] = 1
                references = [
                    [file.create_dataset(f"#refs#/{n}", data=mask.T).ref] for n in range(14)
                ]
                file.create_dataset("Masks", data=references, dtype=h5py.ref_dtype)
        if mosh:
            rows = np.array([x.pose for x in shots[::5]])
            rows[:, 0] = Rotation.from_matrix(
                Rotation.from_rotvec(rows[:, 0]).as_matrix() @ np.diag([1, -1, -1])
            ).as_rotvec()
            path = root / f"neutrMosh/neutrSMPL_H3.6/{subject}/{sequence}_cam{camera}_aligned.pkl"
            write_pickle(path, {"new_poses": rows.reshape(-1, 72), "betas": shots[0].betas})
        expected.setdefault(split, []).extend(shots[::5])
    for name in ("Directions.54138969.mp4", "_ALL 1.54138969.mp4"):
        (folder / "Videos" / name).write_bytes(b"corrupt")
    return expected


def write_h36m_json(root, studio):
    expected = {}
    for subject, camera, split in ((5, 1, "train"), (11, 3, "test_frontal")):
        shots, (turn, place) = (
            [studio.shot(frame, camera) for frame in range(11)],
            extrinsics(camera),
        )
        stem = f"s_{subject:02}_act_12_subact_02_ca_{camera + 1:02}"
        images = [
            {
                "id": 50 + n,
                "file_name": f"{stem}/{stem}_{n + 1:06}.jpg",
                "subject": subject,
                "action_idx": 12,
            }
            | {
                "subaction_idx": 2,
                "cam_idx": camera + 1,
                "frame_idx": n,
                "width": SIDE,
                "height": SIDE,
            }
            for n in range(11)
        ]
        fits = {
            n: {
                "pose": [x.world_pose.ravel().tolist()],
                "shape": x.betas.tolist(),
                "trans": x.world_shift.tolist(),
            }
            for n, x in enumerate(shots)
        }
        del fits[10]
        contents = {
            "data": {
                "images": images,
                "annotations": [
                    {"id": n, "image_id": 50 + n, "bbox": [70, 15, 170, 230]} for n in range(11)
                ],
            },
            "camera": {
                camera + 1: {
                    "R": turn.as_matrix().tolist(),
                    "t": (1000 * place).tolist(),
                    "f": [FOCAL] * 2,
                    "c": CENTRE.tolist(),
                }
            },
            "joint_3d": {
                12: {
                    2: {
                        n: (1000 * turn.inv().apply(x.joints - place)).tolist()
                        for n, x in enumerate(shots)
                    }
                }
            },
            "SMPL_NeuralAnnot": {12: {2: fits}},
        }
        for kind, content in contents.items():
            fresh(root / f"annotations/Human36M_subject{subject}_{kind}.json").write_text(
                json.dumps(content)
            )
        for image, shot in zip(images, shots, strict=True):
            write_picture(root / "images" / image["file_name"], shot)
        expected[split] = shots[::5]
    return expected


def write_up3d(root, studio):
    lists = {
        "train": ("train.txt", [0, 1, 2]),
        "validation": ("val.txt", [3]),
        "test": ("test.txt", [4, 5, 6]),
    }
    expected = {}
    for split, (name, numbers) in lists.items():
        fresh(root / "up-3d" / name).write_text("".join(f"/{n:05}_image.png\n" for n in numbers))
        expected[split] = [studio.shot(n, n) for n in numbers]
        for number, shot in zip(numbers, expected[split], strict=True):
            prefix = f"{root}/up-3d/{number:05}"
            write_picture(root / f"{prefix}_image.png", shot)
            # The fit saw the window round the principal point, enlarged three times.
            (root / f"{prefix}_fit_crop_info.txt").write_text("720 600 4 244 31 231")
            fit = {
                "pose": shot.pose.ravel(),
                "betas": shot.betas,
                "t": shot.shift,
                "f": np.float64(3 * FOCAL),
            }
            write_pickle(
                root / f"{prefix}_body.pkl", fit | {"rt": np.zeros(3), "trans": np.zeros(3)}
            )
            np.save(
                f"{prefix}_joints.npy", np.vstack([pick(shot.pixels, J24[:14]).T, [1] * 13 + [0]])
            )
            render = np.full((SIDE, SIDE, 3), 255, np.uint8)
            render[tuple(project(shot.vertices).astype(int).clip(0, SIDE - 1).T[::-1])] = 90
            cv2.imwrite(f"{prefix}_render_light.png", render)
            (root / f"{prefix}_dataset_info.txt").write_text(
                f"{'lsp' if number % 2 else 'mpii'} {number}"
            )
    return expected


def write_mpi_inf_3dhp(root, studio):
    train = """
        - - - spine pelvis neck jaw head - lshoulder lelbow lwrist - - rshoulder relbow rwrist -
        lhip lknee lankle - - rhip rknee rankle - -
    """.split()
    test = """
        head neck rshoulder relbow rwrist lshoulder lelbow lwrist rhip rknee rankle lhip lknee
        lankle pelvis spine jaw
    """.split()
    films = [[studio.shot(frame, camera) for frame in range(11)] for camera in range(14)]
    flat = [np.array([pick(x.pixels, train).ravel() for x in film]) for film in films]
    flat[8][10, 20] = -5  # An elbow outside the picture.
    annotations = {
        "annot2": cells(flat),
        "annot3": cells(
            [np.array([1000 * pick(x.joints, train).ravel() for x in film]) for film in films]
        ),
    }
    scipy.io.savemat(fresh(root / "S2/Seq1/annot.mat"), annotations)
    used = [0, 1, 2, 4, 5, 6, 7, 8]
    for camera in used:
        write_movie(root / f"S2/Seq1/imageSequence/video_{camera}.avi", films[camera], "mpeg4")

    folder, shots = root / "mpi_inf_3dhp_test_set/TS3", films[0][:4]
    with open_matlab_73(folder / "annot_data.mat") as file:
        file["annot2"] = [[pick(x.pixels, test)] for x in shots]
        file["univ_annot3"] = [[1000 * pick(x.joints, test)] for x in shots]
        file["annot3"] = 1.1 * file["univ_annot3"][:]
        file["valid_frame"] = [[1.0], [0], [1], [1]]
    for number, shot in enumerate(shots, 1):
        write_picture(folder / f"imageSequence/img_{number:06}.jpg", shot)
    return {
        "train": [x for camera in used for x in films[camera][::10]][:-1],
        "test": [shots[0], *shots[2:]],
    }


def write_3dpw(root, models):
    expected = {}
    for split, gender, model in (
        ("train", "f", "SMPL_FEMALE"),
        ("test", "m", "basicmodel_m_lbs_10_207_0_v1.0.0"),
    ):
        studio, cameras = Studio(models / f"{model}.npz"), np.tile(np.eye(4), (3, 1, 1))
        shots = [studio.shot(frame, camera=frame) for frame in range(3)]
        for frame, shot in enumerate(shots):
            turn, cameras[frame, :3, 3] = extrinsics(frame)
            cameras[frame, :3, :3] = turn.as_matrix()
            write_picture(root / f"imageFiles/{split}_walk_00/image_{frame:05}.jpg", shot)
        content = {"genders": [gender], "cam_poses": cameras, "img_frame_ids": np.arange(3) * 2}
        content["cam_intrinsics"] = np.array(
            [[FOCAL, 0, CENTRE[0]], [0, FOCAL, CENTRE[1]], [0, 0, 1]]
        )
        content["poses"] = [np.array([x.world_pose.ravel() for x in shots])]
        content["trans"] = [np.array([x.world_shift for x in shots])]
        content |= {
            "betas": [np.append(shots[0].betas, np.ones(290))],
            "campose_valid": [np.array([1.0, 0, 1])],
        }
        detected = np.vstack([np.resize(shots[0].pixels, (18, 2)).T, np.ones(18)])
        content["poses2d"] = [np.array([detected, detected, 0 * detected])]
        write_pickle(root / f"sequenceFiles/{split}/{split}_walk_00.pkl", content)
        expected[split] = shots[::2]
    return expected


def write_coco(root, studio):
    short = """
        nose leye reye lear rear lshoulder rshoulder lelbow relbow lwrist rwrist lhip rhip lknee
        rknee lankle rankle
    """.split()
    names = ["nose", *({"l": "left_", "r": "right_"}[x[0]] + x[1:] for x in short[1:])]
    expected = {"train": [studio.shot(0), studio.shot(1)], "validation": [studio.shot(2)]}
    for part, shots in zip(("train2014", "val2014"), expected.values(), strict=True):
        images = [
            {"id": 9 + n, "file_name": f"{n}.jpg", "width": SIDE, "height": SIDE}
            for n in range(len(shots))
        ]
        people = [{"image_id": 9, "category_id": 1, "keypoints": [0] * 51, "bbox": [1, 1, 9, 9]}]
        for image, shot in zip(images, shots, strict=True):
            write_picture(root / part / image["file_name"], shot)
            labels = (
                np.column_stack([pick(shot.pixels, short), [0] * 5 + [1, 2] * 6]).ravel().tolist()
            )
            people.append(
                {
                    "image_id": image["id"],
                    "category_id": 1,
                    "keypoints": labels,
                    "bbox": [80, 20, 150, 220],
                    "iscrowd": 0,
                }
            )
        content = {
            "images": images,
            "annotations": people,
            "categories": [{"id": 1, "name": "person", "keypoints": names}],
        }
        fresh(root / f"annotations/person_keypoints_{part}.json").write_text(json.dumps(content))
    return expected


def write_mpii(root, studio, official):
    order = """
        rankle rknee rhip lhip lknee lankle pelvis thorax neck top rwrist relbow rshoulder
        lshoulder lelbow lwrist
    """.split()
    shots, absent = [studio.shot(frame) for frame in range(2)], (7, 9)
    for number, shot in enumerate(shots):
        write_picture(root / f"images/{number}.jpg", shot)
    parts = np.array([pick(shot.pixels, order) for shot in shots])
    parts[:, absent] = -1
    if not official:
        with h5py.File(root / "train.h5", "w") as file:
            file.update(
                imgname=[b"0.jpg", b"1.jpg"], center=[[150, 130]] * 2, scale=[1.2] * 2, part=parts
            )
        return {"train": shots}

    def structs(*records):
        return np.array(
            [[tuple(x.values()) for x in records]], [(key, object) for key in records[0]]
        )

    def person(part):
        points = (
            {"id": n, "x": x, "y": y, "is_visible": "1" if n else []}
            for n, (x, y) in enumerate(part)
            if n not in absent
        )
        return {"annopoints": structs({"point": structs(*reversed(list(points)))})}

    people = [structs(person(parts[0])), structs({"annopoints": []}, person(parts[1])), []]
    photos = ({"image": structs({"name": f"{n}.jpg"}), "annorect": x} for n, x in enumerate(people))
    path = fresh(root / "mpii_human_pose_v1_u12_2/mpii_human_pose_v1_u12_1.mat")
    scipy.io.savemat(path, {"RELEASE": structs({"annolist": structs(*photos)})})
    return {"train": shots}


def write_spin(path, studio):
    shots, flags = (
        [studio.shot(frame, frame) for frame in range(3)],
        [[x in RIGHT_FIRST] for x in J24],
    )
    for number, shot in enumerate(shots):
        write_picture(path.parent / f"images/{number}.jpg", shot)
    np.savez(
        path,
        imgname=[f"images/{number}.jpg".encode() for number in range(3)],
        center=[[150, 130]] * 3,
        scale=[1.2] * 3,
        part=[np.hstack([pick(x.pixels, J24), flags]) for x in shots],
        S=[np.hstack([pick(x.joints - x.joints[0], J24), flags]) for x in shots],
        pose=[x.pose.ravel() for x in shots],
        shape=[x.betas for x in shots],
        has_smpl=[1, 1, 0],
        dp_annot=np.array([{"left": "unopened"}] * 3),
    )
    return {"train" if "train" in path.name else "test": shots}
