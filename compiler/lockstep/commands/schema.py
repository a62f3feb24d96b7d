"""`lockstep schema`."""

import click

from lockstep.output import json_option, say_json
from lockstep.spec import language


@click.command("schema")
@click.argument("kind", type=click.Choice(list(language.DOCUMENTS)), default="spec")
@json_option
def command(kind: language.Kind, as_json: bool) -> None:
    """Print the JSON Schema of specs, strategies or policies."""
    say_json(language.schema(kind))
