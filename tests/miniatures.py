"""Miniature downloads in the real formats, from known bodies and cameras.

They follow the formats' descriptions, and share no table with the readers. Every picture has a
white dot on the right wrist, which moves from frame to frame. Each writer returns, for each split,
the `Shot`s that a conversion should give, in order.
"""

import json

import cv2
import h5py
import numpy as np
import scipy.io
from scipy.spatial.transform import Rotation

from tests.formats import (
    cells,
    fresh,
    open_matlab_73,
    write_cdf,
    write_movie,
    write_pickle,
    write_picture,
)
from tests.staging import (
    CAMERAS,
    CENTRE,
    FOCAL,
    H36M_NODES,
    J24,
    RIGHT_FIRST,
    SIDE,
    Studio,
    extrinsics,
    pick,
    project,
)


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
