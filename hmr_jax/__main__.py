"""`python -m hmr_jax`, the same as `hmr-jax`."""

from hmr_jax.cli import main

main()
