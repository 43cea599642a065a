"""Fuzzing the parsers that are written here: `python -m fuzz TARGET SECONDS`."""
