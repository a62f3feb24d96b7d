"""`lockstep org`: many repositories at once."""

import click

from lockstep.commands.org import ledgers, rollout, switches


@click.group("org")
def command() -> None:
    """Audit, regenerate and steer many repositories."""


for each in (
    *(rollout.status, rollout.sync, rollout.doctor, rollout.run),
    *(switches.halt, switches.budget, ledgers.report, ledgers.history),
):
    command.add_command(each)
