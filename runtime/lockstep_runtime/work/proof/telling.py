"""A run of the suite in few words, for a model or a person."""

import re
from collections.abc import Iterable, Iterator

from lockstep_runtime.languages.reports import Test
from lockstep_runtime.text.cutting import cut, named, tail
from lockstep_runtime.work.proof.results import Results

SHOWN_FAILURES = 5
SHOWN_SKIPS = 5
_FOREIGN_FRAME = re.compile(
    r"(?m)^\s*(at|\u276f) .*(node_modules/|node:internal|org\.junit\.|java\.base/).*\n?"
)
_PLACE = re.compile(
    r"^\s*(at |\u276f |=== |--- ).*|^\s*[\w./-]+:\d+(:\d+)?:|thread '.*' panicked at .*|^Skipped: "
)


def counts(results: Results) -> str:
    if results.report is None:
        return results.exited
    outcomes = (f"{len(results.ids(outcome))} {outcome}" for outcome in ("failed", "passed", "skipped"))
    return f"{', '.join(outcomes)}; exit code {results.exit_code}"


def outcome(results: Results, base: Results | None) -> str:
    """What failed on the `base` too is only named."""
    if results.report is None:
        return f"{results.exited.capitalize()}.\n\n{tail(results.output, 60)}"
    old = {*base.ids("failed"), *base.broken} if base and base is not results else set()
    failed = [each for each in results.ids("failed") if each not in old]
    broken = [unit for unit in results.broken if unit not in old]
    lines = [f"Failing: {named(failed, 20)}"] if failed else []
    lines += [f"Does not import or compile: {named(broken, 20)}"] if broken else []
    lines.append(f"{counts(results)}.")
    if already := [each for each in (*results.ids("failed"), *results.broken) if each in old]:
        lines.append(f"Failing on the base too, which does not block: {named(already)}")
    lines += _skips(results, base or results)
    if failed or broken or (results.exit_code and not already) or results.report.finished is False:
        lines += ["", details(results, failed, broken)]
    return "\n".join(lines)


def details(results: Results, ids: Iterable[str], units: Iterable[str] = ()) -> str:
    """What the named failures said or, where that is too little, how the output ends."""
    said = {unit: results.broken.get(unit, "") for unit in units}
    told = all(len(message.splitlines()) > 2 for message in said.values())
    for first, *others in _grouped(
        results.tests[each] for each in dict.fromkeys(ids) if each in results.tests
    ):
        alike = f"\nThe same failure in {len(others):,} more: {named(each.id for each in others)}" * bool(
            others
        )
        said[first.id] = first.message and _FOREIGN_FRAME.sub("", first.message).strip() + alike
    parts = [f"--- {name}\n{message.strip()}" for name, message in list(said.items())[:SHOWN_FAILURES]]
    if not (said and told and all(said.values())):
        parts.append(tail(results.output, 60))
    return "\n\n".join(parts)


def _skips(results: Results, base: Results) -> Iterator[str]:
    """Those that the change skips come first."""
    skipped = sorted(results.ids("skipped"), key=lambda each: base.outcome(each) == "skipped")
    for group in _grouped(results.tests[each] for each in skipped)[:SHOWN_SKIPS]:
        reason = cut(" ".join(_gist(group[0]).split()), 200) or "no reason given"
        yield f"Skipped ({reason}): {named((test.id for test in group), 2)}"


def _grouped(tests: Iterable[Test]) -> list[list[Test]]:
    groups: dict[str, list[Test]] = {}
    for test in tests:
        groups.setdefault(_gist(test), []).append(test)
    return list(groups.values())


def _gist(test: Test) -> str:
    """What was said, without where. pytest marks that with an E, among lines of source."""
    lines = test.message.split("\n")
    said = [line for line in lines if line.startswith("E ")] or [_PLACE.sub("", line) for line in lines]
    return "\n".join(filter(None, map(str.strip, said)))
