"""`lockstep test`."""

import sys
from pathlib import Path

import click

from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.common.running import no_sandbox_option, show_note, show_progress
from lockstep.commands.compile import spec_errors
from lockstep.files import find_root
from lockstep.scripted.case_finder import CaseFinder
from lockstep.scripted.case_runner import CaseResult, run_case
from lockstep_runtime.errors import BadInput, with_code
from lockstep_runtime.text.log import sanitize_line


@click.command("test")
@click.argument("names", nargs=-1, metavar="[NAME|SOURCE|CASE]...")
@click.option("--verbose", "-v", is_flag=True, help="Show each run's progress.")
@no_sandbox_option
@json_option
def command(names: tuple[str, ...], verbose: bool, no_sandbox: bool, as_json: bool) -> None:
    """Replay cases against a scripted model, with no key.

    Name entries of the spec, built-ins, strategies' paths or URLs, or case files. The default is every
    strategy in the spec.
    """
    root = find_root(Path.cwd())
    with spec_errors(as_json):
        trials, without = CaseFinder(root).trials(names)
    if no_sandbox and (shared := next((trial for trial in trials if trial.shared), None)):
        raise BadInput(
            f"{sanitize_line(shared.name)} comes from outside this repository, so it needs a sandbox",
            code="sandbox-required",
        )
    for name in without:
        show_note(f"{sanitize_line(name)} has no cases")
    verdicts = []
    for trial in trials:
        verdicts.append(run_case(trial, root, show_progress if verbose else lambda _: None, no_sandbox))
        if not as_json:
            _show(verdicts[-1])
    failed = sum(not verdict.ok for verdict in verdicts)
    ok = bool(verdicts) and not failed and not (names and without)
    if as_json:
        say_json({"ok": ok, "cases": verdicts, "without_cases": without})
    else:
        say(f"\n{len(verdicts) - failed} passed, {failed} failed" if verdicts else "No case was found.")
    sys.exit(not ok)


def _show(verdict: CaseResult) -> None:
    mark = click.style("ok  ", fg="green") if verdict.ok else click.style("FAIL", fg="red", bold=True)
    say(f"{mark} {sanitize_line(verdict.case)}")
    record = verdict.record
    # The problems already say that a script ran out, and why.
    has_reason = record.reason and record.code != "script-ran-out"
    reason = [f"the run is {with_code(record.status, record.code)}: {record.reason}"] if has_reason else []
    if not verdict.ok:
        for line in [*verdict.problems, *reason]:
            say(f"     {sanitize_line(line)}")
