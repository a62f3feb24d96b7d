"""Today's spec, tried on the repository's own past fixes."""
