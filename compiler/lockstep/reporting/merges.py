"""What became of each proposal: the forge's word where we can ask, else what git can show."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from lockstep.reporting.patch import proven_tree
from lockstep.reporting.sums import State
from lockstep_runtime.forge import Forge, ForgeError
from lockstep_runtime.git import Git
from lockstep_runtime.log import inert_line
from lockstep_runtime.record import Record

WORKERS = 4
_ORIGIN = "refs/remotes/origin/"
_OWN = "refs/heads/"


def ask_forge(forge: Forge, records: Sequence[Record]) -> tuple[dict[str, State], list[str]]:
    """The state of each run's pull request, by run, and a warning if the forge stopped answering."""
    failures: list[str] = []

    def state_of(number: int) -> State | None:
        if failures:
            return None  # a refusal or a rate limit would meet every other question too
        try:
            pull = forge.pull(number)
        except ForgeError as error:
            if error.status not in (404, 410):
                failures.append(
                    f"the forge did not say which proposals were merged: {inert_line(str(error))}"
                )
            return None
        return "merged" if pull.merged else "open" if pull.is_open else "closed"

    numbers = sorted({record.pull_request for record in records if record.pull_request}, reverse=True)
    with ThreadPoolExecutor(WORKERS) as pool:
        states = dict(zip(numbers, pool.map(state_of, numbers), strict=True))
    known = {r.run: state for r in records if r.pull_request and (state := states[r.pull_request])}
    if numbers and not known and not failures:
        failures.append("the forge found none of the pull requests; can the token read this repository?")
    return known, failures[:1]


def merged_in_git(git: Git, records: Sequence[Record]) -> set[str]:
    """The runs whose proposals the default branch holds. Git cannot show that one was not merged."""
    trunks = _default_branches(git, {record.branch for record in records})
    if not trunks or not records:
        return set()
    merged = [f"--merged={trunk}" for trunk in trunks]
    refs = set(git.text("for-each-ref", "--format=%(refname)", *merged, _OWN, _ORIGIN).splitlines())
    # A deleted or squashed branch leaves its tree behind. One from before the run would be a coincidence.
    landed: dict[str, int] = {}
    for row in git.text("rev-list", "--no-commit-header", "--format=%T %ct", *trunks, "--").splitlines():
        tree, when = row.split()
        landed[tree] = max(int(when), landed.get(tree, 0))
    return {
        record.run
        for record in records
        if refs & {f"{_OWN}{record.branch}", f"{_ORIGIN}{record.branch}"}
        or landed.get(proven_tree(record) or "", 0) >= int(record.started.timestamp())
    }


def _default_branches(git: Git, proposals: set[str | None]) -> list[str]:
    """Origin's default branch and our copy of it. Without one, the branch that we are on."""
    ref = git.run("symbolic-ref", "-q", f"{_ORIGIN}HEAD", fine=(0, 1)).decode(errors="replace").strip()
    name = ref.removeprefix(_ORIGIN) or git.text("branch", "--show-current")
    if not name or name in proposals:
        return []
    return [ref for ref in (_ORIGIN + name, _OWN + name) if git.resolve(ref)]
