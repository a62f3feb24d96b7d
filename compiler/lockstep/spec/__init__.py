"""From a spec, its policies and its strategies to plans."""
