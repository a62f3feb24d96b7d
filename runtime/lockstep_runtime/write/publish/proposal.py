"""Builds the text that a reviewer reads: the pull request, commit message and comment on a revision."""

import textwrap

from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.outputs.backport import picked_from
from lockstep_runtime.record import CodedDoubt, Record
from lockstep_runtime.text.limits import SUMMARY
from lockstep_runtime.text.truncate import cut, join_names, pluralize
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.write import markdown_parts, sanitize
from lockstep_runtime.write.bounds import bounded_text
from lockstep_runtime.write.markdown_parts import bullets, paragraphs
from lockstep_runtime.write.publish import (
    branch_notice,
    conventions,
    merge_account,
    ticket_references,
    tickets,
)

SHOWN_FILES = 20
TITLE_WORDS = 2
IN_COMMIT = 2_000
OTHER_ACCOUNT = 2_000
UNDESCRIBED = "The model did not describe its last changes. The files and the proof are listed below."
# These have a section of their own.
_SHOWN_ELSEWHERE = ("proof.tests_changed",)


def title(job: Job, approval: Approval, handoff: HandOff, pattern: str | None = None) -> str:
    """Return the pull request's title or, given the commit `pattern`, the commit's subject."""
    first_line = _model_description(handoff).strip().partition("\n")[0].lstrip("# ").rstrip(".")
    is_issue = approval.ticket and not approval.pull
    about = tickets.original_report(approval)[0] if is_issue else first_line
    if approval.revises:
        about = "address the review comments"
    if not is_issue and len(about.split()) < TITLE_WORDS:
        about = f"change {join_names([file.path for file in handoff.change], 3)}"
    if approval.merge:
        about = approval.merge.title
    about = bounded_text(about, 300, job.secrets) or "proposed change"
    text = conventions.title(pattern or job.plan.proposals.title, job.plan.strategy, about, approval.number)
    if approval.number and not ticket_references.closes_ticket(job, handoff):
        return ticket_references.without_closing_word(text, approval.number)
    return text


def commit_message(job: Job, approval: Approval, handoff: HandOff) -> str:
    """Return the commit message. The model's text is quoted, so that no line of it can be a trailer."""
    parts = cut(_model_description(handoff), IN_COMMIT, sanitize.CUT).split("\n\n")
    sanitized = [sanitize.commit_paragraph(part, IN_COMMIT) for part in parts]
    wrapper = textwrap.TextWrapper(72, "> ", "> ", break_long_words=False, break_on_hyphens=False)
    quoted = "\n>\n".join(wrapper.fill(part) for part in sanitized if part)
    ticket = f"Ticket: #{approval.number}\n" if approval.number else ""
    subject = title(job, approval, handoff, job.plan.proposals.commit)
    origin = picked_from(approval.merge.theirs) if approval.merge and approval.merge.is_pick else None
    return paragraphs(
        subject, quoted, origin, f"{ticket}Lockstep-Run: {job.run}\n{conventions.sign_off(job)}"
    )


def _model_description(handoff: HandOff) -> str:
    """Return the model's main description of its change."""
    return handoff.accounts[0].text if handoff.accounts else handoff.summary


def description(
    job: Job, approval: Approval, handoff: HandOff, record: Record, held_back: str | None = None
) -> str:
    """Return the pull request's body. `held_back` says why a change meant to be pushed is only offered."""
    text = describe_change(
        job, approval, handoff, ticket_references.references(job, approval, handoff), is_draft=True
    )
    body = conventions.in_template(job, approval.base, text)
    return paragraphs(branch_notice.greeting(job), held_back, body, markdown_parts.footer(record))


def describe_change(
    job: Job, approval: Approval, handoff: HandOff, references: str = "", is_draft: bool = False
) -> str:
    """Return Markdown that describes the change, its proof, its files and any notable findings."""
    notable = [f for f in handoff.findings if f.severity != "info" and f.id not in _SHOWN_ELSEWHERE]
    merge = approval.merge
    is_gits_own = merge is not None and not handoff.turns
    return paragraphs(
        _doubts(is_draft, handoff),
        merge_account.account(job, approval, merge, handoff) if merge else None,
        sanitize.prose(_model_description(handoff), SUMMARY) or (None if is_gits_own else UNDESCRIBED),
        references,
        *(
            paragraphs(
                f"**From the stage {sanitize.code(each.stage)}:**", sanitize.prose(each.text, OTHER_ACCOUNT)
            )
            for each in handoff.accounts[1:]
        ),
        _proof(handoff, max(stage.repeat for stage in job.plan.stages)),
        handoff.candidates.account if handoff.candidates else None,
        _unseen(handoff),
        _unneeded_hunks(handoff),
        _tests_changed(handoff),
        None if approval.merged_with else _files(job, approval.base, str(handoff.tree)),
        paragraphs("### Worth a look", bullets(markdown_parts.findings(notable))) if notable else None,
    )


def _doubts(is_draft: bool, handoff: HandOff) -> str | None:
    """Return a warning that lists the doubts about a weak proof, or None for any other proof."""
    if handoff.proof.level != "weak":
        return None
    headline = "This is a draft, because the proof is weak." if is_draft else "The proof is weak."
    doubts = bullets([_doubt(doubt) for doubt in handoff.proof.coded_doubts])
    return "\n".join(f"> {line}" for line in ["[!WARNING]", f"**{headline}**", *doubts.splitlines()])


def _doubt(doubt: CodedDoubt) -> str:
    text = sanitize.line(doubt.text, 1_000)
    return f"{text} ({sanitize.code(doubt.code)})" if doubt.code else text


def _proof(handoff: HandOff, runs: int) -> str:
    proof = handoff.proof
    parts = []
    if proof.red_to_green:
        parts += [
            f"🔴 → 🟢 {pluralize(len(proof.red_to_green), 'test')} failed before the change and "
            f"{'passes' if len(proof.red_to_green) == 1 else 'pass'} with it:",
            bullets([sanitize.code(test) for test in proof.red_to_green]),
        ]
    if proof.level == "kept" and handoff.merged_with:
        parts.append(
            "**Behaviour is kept:** every test that passes on either branch passes on the merge, unless the "
            "other branch removed it."
        )
    elif proof.level == "kept":
        parts.append(
            "**Behaviour is kept:** every test that passes on the base passes with this change, as it was "
            "written. No test shows that the change fixes or adds anything."
        )
    if found := proof.scores(handoff.tree):
        parts.append(f"The score went from **{found[0]:.10g}** to **{found[1]:.10g}**.")
    greens = [r for r in proof.receipts if r.check == "green" and r.tree == handoff.tree]
    for green in {each.project: each for each in greens}.values():
        counts = {"passed": green.passed, "failed": green.failed, "skipped": green.skipped}
        result = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
        result = result or f"exit code {green.exit_code}"
        old = " No test that passed on the base is among the failures."
        if any(finding.id == "proof.flaky_tests" for finding in handoff.findings):
            old = " The failures are flaky tests, or tests that fail on the base too."
        is_sure = proof.level in ("strong", "kept") and green.failed
        parts.append(f"{sanitize.code(green.title)} on this commit: {result}.{old if is_sure else ''}")
    if greens and runs > 1:
        parts.append(f"The suite gave that result {runs} times in a row.")
    # A check that the base fails may have passed on an earlier try, and fail again on this commit.
    failing = {
        r.title for r in proof.receipts if r.check == "check" and r.tree == handoff.tree and r.exit_code
    }
    passed = (r.title for r in proof.receipts if r.check == "check" and r.exit_code == 0)
    checks = dict.fromkeys(title for title in passed if title not in failing)
    if checks:
        parts.append(
            f"Checks that passed: {', '.join(map(sanitize.code, list(checks)[: markdown_parts.SHOWN]))}."
        )
    return paragraphs("### Proof", *(parts or ["None: no passing test run supports this change."]))


def _unseen(handoff: HandOff) -> str | None:
    unseen = [sanitize.line(each, 1_500) for each in handoff.proof.unseen]
    return paragraphs("### What the proof could not see", bullets(unseen)) if unseen else None


def _unneeded_hunks(handoff: HandOff) -> str | None:
    if not handoff.proof.unneeded_hunks:
        return None
    return paragraphs(
        "### Changes that the fixed tests do not need",
        "The tests that went from red to green still pass when any one of these is undone, so read them "
        "with care. There may be others, because this search has a time limit.",
        bullets([sanitize.code(place) for place in handoff.proof.unneeded_hunks], SHOWN_FILES),
    )


def _tests_changed(handoff: HandOff) -> str | None:
    if not handoff.proof.tests_changed:
        return None
    tests = bullets([sanitize.code(test) for test in handoff.proof.tests_changed], SHOWN_FILES)
    return paragraphs("### Existing tests that were changed or removed", tests)


def _files(job: Job, base: str, tree: str) -> str:
    def listed(form: str) -> list[str]:
        found = job.git.run("diff-tree", "-r", "-z", "--no-renames", form, base, tree)
        return found.decode(errors="replace").split("\0")[:-1]

    rows = []
    for counts, status in zip(listed("--numstat"), listed("--name-status")[0::2], strict=True):
        added, removed, path = counts.split("\t", 2)
        lines = [f"{sign}{count}" for sign, count in (("+", added), ("-", removed)) if count != "0"]
        notes = [{"A": "new", "D": "deleted"}.get(status), "binary" if added == "-" else " ".join(lines)]
        rows.append(f"{sanitize.code(path)} ({', '.join(filter(None, notes)) or 'mode'})")
    return paragraphs(f"### {pluralize(len(rows), 'file')}", bullets(rows, SHOWN_FILES))
