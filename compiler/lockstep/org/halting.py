"""Halts from the organisation. Each is signed with its command, which lifts only its own."""

from lockstep.org.members import Member, Row
from lockstep_runtime.ledger import halt

BY_HAND, BY_BUDGET = "lockstep org halt", "lockstep org budget"


def state(member: Member) -> Row:
    with member.switches() as (git, remotes):
        found = next(filter(None, (halt.held(git, remote) for remote in remotes)), None)
    return (
        Row(member.name, "halted", _said(*found), halted=found[1]) if found else Row(member.name, "running")
    )


def stop(member: Member, reason: str, by: str) -> Row:
    """Another's halt stays, or lifting ours would lift that. Only a budget's gives way, to a person's."""
    detail = ""
    with member.switches() as (git, remotes):
        for remote in remotes:
            if (found := halt.held(git, remote)) and found[0] not in (by, BY_BUDGET):
                detail = f"already, {_said(*found)}"
            elif found != (by, reason):
                halt.set_halt(git, remote, reason, by)
    return Row(member.name, "halted", detail)


def lift(member: Member, by: str | None) -> Row:
    """With no `by`, any halt."""
    row = Row(member.name, "running" if by == BY_BUDGET else "cleared")
    with member.switches() as (git, remotes):
        found = {remote: held for remote in remotes if (held := halt.held(git, remote))}
        for remote in (remote for remote in found if by in (None, found[remote][0])):
            halt.clear_halt(git, remote)
            row = Row(member.name, "cleared")
    other = next((held for held in found.values() if by not in (None, held[0])), None)
    return Row(member.name, "left", f"halted {_said(*other)}") if other else row


def _said(by: str, reason: str) -> str:
    return f"by `{by if by in (BY_HAND, BY_BUDGET) else 'lockstep halt'}`" + f": {reason}" * bool(reason)
