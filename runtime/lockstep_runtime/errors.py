"""The failures that we expect. Each reaches a person as a message, never as a traceback."""


class LockstepError(Exception):
    """Something fell short. The message says what, and how to mend it where we know."""

    exit_code = 1


class BadInput(LockstepError):
    """A file, flag or variable that the user gave us cannot be used."""

    exit_code = 2


class Refused(LockstepError):
    """A rule says no. In a run, this is the status `blocked`."""
