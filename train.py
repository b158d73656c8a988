"""The same as `hmr-jax train`."""

import sys

from hmr_jax.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
