"""Generated people: open-body shapes and prior poses, dressed, lit and set on backgrounds."""
