"""The demo's small repository, which needs only Python, and the built-ins' scripts for it."""

from lockstep.bundled import DATA
from lockstep.diagnostics import Log
from lockstep.scripted import cases

FILES = {
    name: (DATA / "specs/demo/shop" / name).read_text()
    for name in ("bill.py", "check.py", "tests/test_bill.py")
}
TOP = "forge: github\ntest: python3 check.py\nreports: [junit.xml]\n"
EVERY_BUILT_IN = f"""{TOP}score: wc -c < bill.py
score-goal: lower
strategies:
  fix:
  implement:
  review:
  triage:
  improve:
  mend:
  respond:
"""
# A strategy as a team would share it.
DOCS = """\
description: Correct the page that a ticket is about.
on: {label: ai-docs}
limits: {turns: 20}
stages:
  - name: edit
    prompt: Correct the page that the ticket is about.
    write: [docs/]
    checks: ["! grep -r teh docs"]
outputs: [pull-request, comment]
"""


def case_of(strategy, name):
    path = DATA / f"specs/strategies/{strategy}/cases/{name}.yml"
    return cases.load(name, path.read_bytes(), Log())


def turns_of(strategy, name):
    return cases.turns_of(case_of(strategy, name))
