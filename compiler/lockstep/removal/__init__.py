"""Taking lockstep out of a repository, for `lockstep remove` and `org sync --remove`."""
