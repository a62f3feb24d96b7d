"""Safety properties that every generated workflow has, whatever its plan."""

import pytest

from support.bug import answer, call
from support.runs import NO_COMMANDS
from support.workflows import CASES, parsed, shaped, text_of


@pytest.mark.parametrize(("forge", "shape"), CASES)
def test_workflows_use_no_cache_persist_no_token_and_keep_the_hand_off_outside_the_checkout(forge, shape):
    plan = shaped(forge, shape)
    jobs = parsed(text_of(plan))["jobs"]
    actions = [step for job in jobs.values() for step in job["steps"] if "uses" in step]
    assert not any("cache" in step["uses"] for step in actions)

    def given(action, key):
        return [step["with"][key] for step in actions if action in step["uses"]]

    assert given("/setup-uv@", "enable-cache") == [False] * (len(jobs) - len(plan.after))
    assert given("/checkout@", "persist-credentials") == [False] * len(jobs)
    # An upload skips hidden folders, and a download into the checkout would mix with the project's files.
    results = ["${{ runner.temp }}/result"] * (1 + len(plan.after)) if plan.after else []
    assert given("-artifact@", "path") == ["${{ runner.temp }}/handoff"] * 2 + results


def test_a_hand_off_inside_the_checkout_is_never_committed(open_jobs):
    jobs = open_jobs(NO_COMMANDS)
    jobs.handoff = jobs.checkout / ".artifacts/handoff"
    jobs.work([call("write_file", path="fine.txt", content="fine\n"), answer("Done.")])
    record = jobs.write(jobs.checkout)
    assert [file.path for file in jobs.mirror().change_between(jobs.base, record.branch)] == ["fine.txt"]
