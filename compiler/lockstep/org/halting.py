"""Halts from the organisation. Each is signed with its command, which lifts only its own."""

from lockstep.org.members import Member, Row
from lockstep_runtime.ledger import halt

BY_HAND, BY_BUDGET = "lockstep org halt", "lockstep org budget"
SPENT = "a shared budget is spent"
_OVER = ", over "


def state(member: Member) -> Row:
    with member.switches() as (git, remotes):
        found = next(filter(None, (halt.held(git, remote) for remote in remotes)), None)
    return (
        Row(member.name, "halted", _said(*found), halted=found[1]) if found else Row(member.name, "running")
    )


def by_budget(policy: str) -> str:
    return f"{BY_BUDGET} of {policy}"


def stop(member: Member, reason: str, by: str) -> Row:
    """Another's halt stays, or lifting ours would lift that. A budget's is covered by a person's for now."""
    detail = ""
    with member.switches() as (git, remotes):
        for remote in remotes:
            signed, why = halt.held(git, remote) or (by, None)
            if by == BY_HAND and signed.startswith(BY_BUDGET):
                halt.set_halt(git, remote, reason, f"{by}{_OVER}{signed}")
            elif signed.partition(_OVER)[0] != by:
                detail = f"already, {_said(signed, why or '')}"
            elif why != reason:
                halt.set_halt(git, remote, reason, signed)
    return Row(member.name, "halted", detail)


def lift(member: Member, by: str | None) -> Row:
    """With no `by`, any halt."""
    state, other = "cleared" if by in (None, BY_HAND) else "running", ""
    with member.switches() as (git, remotes):
        for remote, (signed, why) in ((each, found) for each in remotes if (found := halt.held(git, each))):
            top, _, covered = signed.partition(_OVER)
            if by not in (None, top):
                other = _said(signed, why)
            elif by and covered:
                halt.set_halt(git, remote, SPENT, covered)
                other = _said(covered, SPENT)
            else:
                halt.clear_halt(git, remote)
                state = "cleared"
    return Row(member.name, "left", f"halted {other}") if other else Row(member.name, state)


def _said(signed: str, reason: str) -> str:
    by = next((each for each in (BY_HAND, BY_BUDGET) if signed.startswith(each)), "lockstep halt")
    return f"by `{by}`" + f": {reason}" * bool(reason)
