"""`compare`: finished runs side by side, with those that differ only in their seed as one row."""

import json
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from hmr_jax import runs
from hmr_jax.protocols import IN_MILLIMETRES
from smpl_jax import InputError

_SCORED_ON = ("protocol", "samples", "regressor")


def table(workdirs: Sequence[Path]) -> Table:
    """Each metric's mean and standard deviation, in Markdown's layout."""
    groups: dict[str, dict[Path, Any]] = {}
    first = _report(workdirs[0])
    for workdir in workdirs:
        report, recipe = _report(workdir), runs.recipe(runs.read_config(workdir))
        if any(report[field] != first[field] for field in _SCORED_ON):
            raise InputError(
                f"{workdir} and {workdirs[0]} were not scored on the same protocol and samples. "
                "Evaluate them again with one --protocol."
            )
        key = json.dumps(recipe | {"seed": None, "step": report["step"]}, sort_keys=True)
        groups.setdefault(key, {})[workdir.resolve()] = report

    names = list(first["metrics"])
    result = Table("Run", "Seeds", *names, box=box.MARKDOWN)
    for group in groups.values():
        first_name, *others = (path.name for path in group)
        title = re.sub(r"[_-]?(seed)?\d+$", "", first_name) if others else first_name
        title = title or next(iter(group)).parent.name
        for part, row in (("extractor", f"{title}: its extractor"), ("metrics", title)):
            if scores := [report[part] for report in group.values() if part in report]:
                cells = (_cell(name, [x[name] for x in scores if name in x]) for name in names)
                result.add_row(row, str(len(scores)), *cells)
    return result


def _report(workdir: Path) -> dict[str, Any]:
    try:
        return json.loads((workdir / "report.json").read_text())
    except (OSError, ValueError) as error:
        raise InputError(f"{workdir} has no report. Finish training it, or evaluate it.") from error


def _cell(metric: str, values: list[float]) -> str:
    if not values:
        return ""
    digits = 1 if metric in IN_MILLIMETRES else 3
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"
