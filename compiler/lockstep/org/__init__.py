"""Auditing and regenerating many repositories. Each is a stranger's input: read, and never run."""
