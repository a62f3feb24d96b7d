"""`lockstep compile`."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from lockstep import build
from lockstep.commands.common.output import json_option, say, say_json
from lockstep.diagnostics import Diagnostic, SpecError
from lockstep.diagnostics.excerpts import annotation, as_data, excerpts, spaced_line
from lockstep.files import Folder, find_root
from lockstep.local import generated
from lockstep.local.generated import Edit
from lockstep.versions import CompiledByNewer, refuse_downgrade
from lockstep_runtime.errors import with_code
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.text.truncate import pluralize

MEND = "lockstep compile"
_STRICT_FIX = "ask in the entry for no more than it gets, or compile without --strict"
_DONE = {"create": "created", "update": "updated", "remove": "removed"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

downgrade_option = click.option(
    "--allow-downgrade", is_flag=True, help="Replace files that a newer version of lockstep generated."
)


@click.command("compile")
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if a generated file is out of date.")
@click.option("--strict", is_flag=True, help="Treat notes and warnings as errors.")
@downgrade_option
@json_option
def command(check: bool, strict: bool, allow_downgrade: bool, as_json: bool) -> None:
    """Write the plans and workflows, or check them for drift."""
    files = Folder(find_root(Path.cwd()))
    annotate = check and any(os.environ.get(f"{name.upper()}_ACTIONS") for name in FORGES)
    with spec_errors(as_json, annotate, writes=True):
        if not allow_downgrade:
            _refuse_downgrade(files, check)
        resolution = build.resolve(files)
        if strict and resolution.diagnostics:
            raise SpecError(
                dataclasses.replace(found, severity="error", fix=found.fix or _STRICT_FIX)
                for found in resolution.diagnostics
            )
        wanted = build.files_of(resolution)
        edits = generated.drift(files, wanted) if check else generated.edits(files, wanted)
        if check and edits and _copies_can_stay(files, edits, resolution):
            edits = []
    if not check:
        generated.apply(files.root, edits)
    _warn_if_nested(files.root)
    drifted = check and bool(edits)
    if as_json:
        say_json({"ok": not drifted, "strategies": list(resolution.plans), **outcome(resolution, edits)})
    else:
        show_diagnostics(resolution.diagnostics, annotate)
        if drifted:
            _show_drift(edits, annotate)
        else:
            show_edits(edits)
            names = ", ".join(resolution.plans) or "no strategies"
            say(f"Compiled {names}. Commit these files with the spec." if edits else f"Up to date: {names}.")
    if drifted:
        sys.exit(1)


def _copies_can_stay(files: Folder, edits: Sequence[Edit], resolution: build.Resolution) -> bool:
    # A check that finds no drift does not need this module, so it is not imported at start-up.
    from lockstep.changes import policy_copies

    return policy_copies.can_stay(files, edits, resolution)


def _refuse_downgrade(files: Folder, check: bool) -> None:
    try:
        refuse_downgrade(files)
    except CompiledByNewer as error:
        if check:
            error.exit_code = 1  # as for any other generated file that this compile would not write
        raise


@contextlib.contextmanager
def spec_errors(as_json: bool, annotate: bool = False, *, writes: bool = False) -> Iterator[None]:
    """End the command with every error shown, if the spec does not compile.

    `writes` says that the command would have changed files.
    """
    try:
        yield
    except SpecError as error:
        if as_json:
            say_json({"ok": False, "diagnostics": [as_data(found) for found in error.diagnostics]})
        show_diagnostics(error.diagnostics, annotate)
        count = sum(found.severity == "error" for found in error.diagnostics)
        say(pluralize(count, "error") + ("; no file was changed." if writes else "."), err=True)
        sys.exit(error.exit_code)


def show_diagnostics(diagnostics: Sequence[Diagnostic], annotate: bool = False) -> None:
    if diagnostics:
        say(excerpts(diagnostics, colour=True) + "\n", err=True)
    if annotate:
        for found in diagnostics:
            say(annotation(found), err=True)


def outcome(resolution: build.Resolution, edits: Sequence[Edit]) -> dict[str, object]:
    """Return the edited files and the diagnostics as data for `--json`."""
    return {
        "files": [{"path": edit.path, "action": edit.action} for edit in edits],
        "diagnostics": [as_data(found) for found in resolution.diagnostics],
    }


def show_edits(edits: Sequence[Edit]) -> None:
    for edit in edits:
        say(spaced_line(f"{_DONE[edit.action]} {edit.path}"))


def _warn_if_nested(root: Path) -> None:
    if not (root / ".git").exists() and any((folder / ".git").exists() for folder in root.parents):
        label = with_code("warning", code="spec-not-at-root")
        cause = "this spec is not at its repository's root, where the forge looks for workflows"
        say(f"{label}: {cause}", err=True)


def _show_drift(edits: Sequence[Edit], annotate: bool) -> None:
    for edit in edits:
        for line in generated.diff_lines(edit):
            say(click.style(spaced_line(line), fg=_DIFF_COLOURS.get(line[:1])))
    count = f"{len(edits)} generated file{' does' if len(edits) == 1 else 's do'}"
    say(f"\n{count} not match the spec. Run `{MEND}` and commit the result.")
    if annotate:
        for edit in edits:
            say(annotation(edit.as_diagnostic(f"run `{MEND}` and commit the result")), err=True)
