"""The small program that stands between the runtime and each command.

It runs under `python -I -S` once per command, so it imports only the quick parts of the standard library
(no pathlib, typing or json), and its own modules by relative name.
"""

# Marks the launcher's variables that are meant for the command. Under these names they act on nothing else.
PASSED = "LOCKSTEP_PASSED_"

Options = dict[str, list[str]]
# How the last line of a command's output starts, and its exit code, if it passed a cap.
CAPPED, CAPPED_CODE = "lockstep stopped this command: ", 137
