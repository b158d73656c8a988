"""Where a JAX call's time goes, by kind of operation."""

import collections
import gzip
import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

# The first that matches an operation's name in XLA.
_KINDS = {
    "convolutions": "conv(?!ert)",
    "products and sums": "dot|ynn|gemm|reduce",
    "gathers and scatters": "gather|scatter",
    "copies": r"^(wrapped_)?(copy|transpose|concatenate|stack|broadcast)(\.|$)|dynamic-update",
    "element-wise": "",
}


def shares(call: Callable[[], Any]) -> str:
    """Each kind's share of the time that operations took, waiting for a core included."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            jax.block_until_ready(call())
        (trace,) = Path(folder).rglob("perfetto_trace.json.gz")
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    spent, latest = collections.Counter[str](), {}
    for event in sorted((x for x in events if "dur" in x), key=lambda x: x["ts"]):
        name = event["name"].removeprefix("end: ")
        if "hlo_op" in event.get("args", {}) and not re.match("while|call", name):
            latest[name] = event["ts"] + event["dur"]
            spent[_kind(name)] += event["dur"]
        elif name in latest:  # A convolution goes on in other threads, and marks its end.
            spent[_kind(name)] += max(0, event["ts"] - latest.pop(name))
    total = spent.total()
    return ", ".join(f"{k} {x / total:.0%}" for k, x in spent.most_common() if x > 0.02 * total)


def _kind(name: str) -> str:
    return next(kind for kind, words in _KINDS.items() if re.search(words, name))
