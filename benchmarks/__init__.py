"""Measurements of speed and accuracy. docs/performance.md and docs/results.md hold the figures."""

from hmr_jax import runtime

runtime.configure()  # As every command does. PyTorch, in the same process, gains its allocator too.
