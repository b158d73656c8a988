"""Scripts that build the package data. Run them as `python -m tools.NAME`."""
