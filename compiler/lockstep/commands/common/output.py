"""Printing that the commands share. Logic never prints."""

import os

import click

from lockstep_runtime.formats import encode

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")


def say(text: str = "", *, err: bool = False) -> None:
    """Print a line, in colour only on a terminal and without NO_COLOR."""
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def say_json(value: object) -> None:
    click.echo(encode(value), nl=False)


def show_error(error: Exception) -> None:
    say(f"{click.style('error', fg='red', bold=True)}: {error}", err=True)
