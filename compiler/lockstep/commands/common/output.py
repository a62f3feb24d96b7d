"""Printing helpers that the commands share. Code outside the commands never prints."""

import os
import sys

import click

from lockstep_runtime.errors import code_of, with_code
from lockstep_runtime.formats import encode

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")


def say(text: str = "", *, err: bool = False) -> None:
    """Print a line, in colour only on a terminal and without NO_COLOR."""
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def say_json(value: object) -> None:
    click.echo(encode(value), nl=False)


def show_error(error: Exception) -> None:
    label = click.style(with_code("error", code_of(error)), fg="red", bold=True)
    say(f"{label}: {error}", err=True)


def say_patch(patch: bytes) -> None:
    """Print a patch: exactly to a pipe or file, and with control characters replaced on a terminal."""
    if sys.stdout.isatty():
        text = patch.decode(errors="replace").replace("\r\n", "\n")
        click.echo("".join(c if c.isprintable() or c in "\n\t" else "\ufffd" for c in text), nl=False)
    else:
        click.echo(patch, nl=False)


def _parse_inputs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if bad := [each for each in given if "=" not in each]:
        raise click.BadParameter(f"write {bad[0]!r} as NAME=VALUE")
    return dict(each.split("=", 1) for each in given)


input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_inputs,
    help="Set one of the strategy's `inputs`. May be repeated.",
)
