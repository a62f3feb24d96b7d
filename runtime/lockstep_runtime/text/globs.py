"""Turns a path into a glob."""

import re


def escape_glob(path: str) -> str:
    """Return `path` with its wildcards escaped, by the rules of .gitignore."""
    return re.sub(r"([*?\[\]\\])", r"\\\1", path)
