"""Writers for the kinds of file that datasets come in."""

import pickle
import struct

import av
import cdflib.cdfwrite
import cv2
import h5py
import numpy as np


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
    height, width = shots[0].picture.shape[:2]
    with av.open(fresh(path), "w") as file:
        stream = file.add_stream(codec, 50, width=width, height=height, bit_rate=4_000_000)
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
