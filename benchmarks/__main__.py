"""Times us and each peer in turn, after checking that the outputs agree.

python -m benchmarks [GROUP...] [--only TEXT] [--profile]

It runs on a GPU if JAX finds one. docs/performance.md has the results.
"""

import argparse
import importlib
from pathlib import Path

_GROUPS = ("smpl", "graphs", "raster", "roi", "trunks", "stream")


def main() -> None:
    """Print a table with a row for each race."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(_GROUPS)} (default: all)")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--profile", action="store_true", help="say where our time goes")
    parser.add_argument("--body", type=Path, help="an SMPL file, in place of a stand-in")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(_GROUPS):
        parser.error(f"no group called {unknown.pop()}")

    from benchmarks import racing, stand_in

    print(racing.heading(), flush=True)
    with stand_in.body_file(args.body) as body_file:
        for group in args.groups or _GROUPS:
            for race in importlib.import_module(f"benchmarks.races.{group}").races(body_file):
                if args.only in race.name:
                    print(racing.row(race, args.rounds, args.profile), flush=True)


if __name__ == "__main__":
    main()
