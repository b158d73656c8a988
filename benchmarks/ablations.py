"""DaNet's Table 5 and DC-GNet's Table 1 in miniature, on generated people.

python -m benchmarks.ablations RUNS [--seeds 3]

What comes before the part in question is trained once and then frozen. It resumes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

_CONFIGS = Path(__file__).parent.parent / "configs"
_REFINING = {"stages.lift.steps": 0, "stages.extractor.steps": 0, "stages.main.steps": 200}
_REGRESSING = {"stages.warmup.steps": 0, "stages.main.steps": 400, "borrow": "uvi"}
_REGRESSING |= {"stages.main.trains": ("regressor",)}
# The shared run and its fields, then each row's preset, and the fields of all rows.
_TABLES = [
    ("hmr.py", {}, ["dcgnet.py:u+mask0", "dcgnet.py:a+mask0", "dcgnet.py:mask0"], _REFINING),
    ("cmr.py", {}, [f"dcgnet.py:cmr+{x}mask0" for x in ("u+", "a+", "")], _REFINING),
    (
        "danet.py",
        {"stages.main.steps": 0},
        ["danet.py:unrefined", "danet.py:direct", "danet.py"],
        _REGRESSING,
    ),
]


def command(*words: str) -> None:
    """Run `hmr-jax`."""
    subprocess.run([sys.executable, "-m", "hmr_jax", *words], check=True)


def main() -> None:
    """Train every run that has no report yet, and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    def train(spec: str, ending: str, fields: dict[str, object]) -> str:
        run = args.runs / (spec.replace(".py", "").replace(":", "_") + ending)
        flags = [f"--config.{field}={value}" for field, value in fields.items()]
        if not (run / "report.json").exists():
            command("train", f"--config={_CONFIGS / spec}", f"--workdir={run}", *flags)
        return str(run)

    for shared, its_fields, rows, fields in _TABLES:
        fields = fields | {"start_from": train(shared, "_shared", its_fields)}
        seeds = range(args.seeds)
        runs = [train(x, f"_seed{n}", fields | {"seed": n}) for x in rows for n in seeds]
        command("compare", *runs)


if __name__ == "__main__":
    main()
