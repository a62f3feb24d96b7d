"""`lockstep schema`."""

import click

from lockstep.commands.common.output import json_option, say_json
from lockstep.spec import grammar


@click.command("schema")
@click.argument("kind", type=click.Choice(list(grammar.DOCUMENTS)), default="spec")
@json_option
def command(kind: grammar.Kind, as_json: bool) -> None:
    """Print the JSON Schema of specs, strategies or policies."""
    say_json(grammar.schema(kind))
