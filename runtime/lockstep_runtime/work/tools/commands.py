"""Tools that run code. All of it runs in the sandbox."""

from lockstep_runtime.work.proof import Prover
from lockstep_runtime.work.tools.tool import Tool, from_function
from lockstep_runtime.work.workspace import Workspace

DEFAULT_SECONDS = 300


def tools(workspace: Workspace, prover: Prover) -> dict[str, Tool]:
    return {
        "run": from_function(run_command, workspace, prover),
        "run_tests": from_function(run_tests, workspace, prover),
    }


def run_command(workspace: Workspace, prover: Prover, command: str, seconds: int = DEFAULT_SECONDS) -> str:
    """Run a bash command in the project's folder, for at most `seconds`. Nothing stays running after it.
    Files that it changes count as your changes. Long output keeps its head and its tail."""
    timeout = prover.spare_seconds(seconds)
    before = workspace.snapshot()
    result = workspace.run(command, timeout)
    if workspace.is_wiped:
        workspace.reset(before)
        return "That deleted the whole repository, so its files are back as they were before the command."
    ending = (
        f"Stopped after {timeout:.0f} s." if result.exit_code is None else f"Exit code {result.exit_code}."
    )
    return f"{ending}\n{result.output}".rstrip()


def run_tests(workspace: Workspace, prover: Prover, everything: bool = False) -> str:
    """Run the project's tests on your change as the runtime will, and list the failing ones first.
    On a slow suite only the affected tests run, unless `everything` is set."""
    return prover.try_tests(workspace.snapshot(), everything)
