"""Tools that run code. All of it runs in the sandbox."""

from collections.abc import Callable

from lockstep_runtime.work.run import Run

DEFAULT_SECONDS = 300


def run_command(run: Run, command: str, seconds: int = DEFAULT_SECONDS) -> str:
    """Run a bash command in the project's folder, for at most `seconds`. Nothing stays running after it.
    Files that it changes count as your changes. Long output keeps its head and its tail."""
    spare = run.deadline.left() - run.prover.reserve_seconds()
    timeout = min(max(min(seconds, spare), 1), run.deadline.left())
    result = run.workspace.run(command, timeout)
    ending = (
        f"Stopped after {timeout:.0f} s." if result.exit_code is None else f"Exit code {result.exit_code}."
    )
    return f"{ending}\n{result.output}".rstrip()


def run_tests(run: Run, everything: bool = False) -> str:
    """Run the project's tests on your change as the runtime will, and list the failing ones first.
    On a slow suite only the affected tests run, unless `everything` is set."""
    return run.prover.try_tests(run.workspace.snapshot(), everything)


FUNCTIONS: dict[str, Callable[..., str]] = {"run": run_command, "run_tests": run_tests}
