"""Joint positions as tables: CSV, and TRC for OpenSim."""

import re

from hmr_jax.exports.motion import Y_UP, Clock
from hmr_jax.people import People


def csv(people: People) -> bytes:
    """The rows of the .npz, in its axes."""
    columns = [f"{name}_{axis}" for name in people.joint_names for axis in "xyz"]
    lines = [",".join(["frame", "time", "track", *columns])]
    for row, points in enumerate(people.joints):
        labels = [str(people.frame[row]), f"{people.time[row]:.6f}", str(people.track[row])]
        lines.append(",".join(labels + [f"{value:.5f}" for value in points.ravel()]))
    return "\n".join([*lines, ""]).encode()


def trc(person: People, file_name: str) -> bytes:
    """One person's joints as markers, whose cells are empty in a gap."""
    clock, names = Clock.of(person), person.joint_names
    rate, count = f"{clock.rate:g}", len(clock.times)
    facts = {"DataRate": rate, "CameraRate": rate, "NumFrames": count, "NumMarkers": len(names)}
    facts |= {"Units": "m", "OrigDataRate": rate, "OrigDataStartFrame": 1, "OrigNumFrames": count}
    # A file's name must not become more cells, or a formula in a spreadsheet.
    plain_name = re.sub(r"^\W|[^\w.-]", "_", file_name)
    rows: list[list[object]] = [
        ["PathFileType", 4, "(X/Y/Z)", plain_name],
        [*facts],
        [*facts.values()],
        ["Frame#", "Time", *(cell for name in names for cell in (name, "", ""))],
        ["", "", *(f"{axis}{number + 1}" for number in range(len(names)) for axis in "XYZ")],
        [],
    ]
    for tick, points in enumerate(clock.sample(person.joints * Y_UP)):
        cells = ["" if clock.in_gap[tick] else f"{value:.5f}" for value in points.ravel()]
        rows.append([tick + 1, f"{clock.times[tick]:.6f}", *cells])
    return "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()
