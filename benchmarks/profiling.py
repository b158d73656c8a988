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
    "copies": "^(wrapped_)?(copy|transpose|concatenate|pad|slice)|dynamic-update",
    "element-wise": "",
}


def shares(call: Callable[[], Any]) -> str:
    """Each kind's share of the time that operations took."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            jax.block_until_ready(call())
        (trace,) = Path(folder).rglob("perfetto_trace.json.gz")
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    spent = collections.Counter[str]()
    for event in events:
        name = event.get("args", {}).get("hlo_op", "")
        if name and not re.match("while|call", name):  # Those hold other operations.
            spent[next(k for k, words in _KINDS.items() if re.search(words, name))] += event["dur"]
    total = spent.total()
    return ", ".join(f"{k} {x / total:.0%}" for k, x in spent.most_common() if x > 0.02 * total)
