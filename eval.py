"""The same as `hmr-jax eval`."""

import sys

from hmr_jax.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
