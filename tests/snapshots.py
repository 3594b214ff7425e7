"""Snapshot of the working directory, to check that a failed command modifies no file."""

from pathlib import Path


def take_snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
