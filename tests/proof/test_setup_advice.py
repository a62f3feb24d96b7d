"""The advice that comes with a `setup` that failed because it needed a database."""

import pytest

from lockstep_runtime.workspace import setup


@pytest.mark.parametrize(
    ("output", "is_about_a_database"),
    [
        ("InterfaceError: Can't create a connection to host localhost and port 5432 (timeout is None)", True),
        ("Error: P1001: Can't reach database server at `localhost:5432`", True),
        ("Error: connect ECONNREFUSED 127.0.0.1:6379", True),
        ("Could not connect to the index on port 443", False),
        ("Connected to port 5432\nCannot connect the two packages", False),
    ],
)
def test_a_clients_failure_to_reach_a_database_is_recognised(output, is_about_a_database):
    assert bool(setup._NO_DATABASE.search(output)) == is_about_a_database
