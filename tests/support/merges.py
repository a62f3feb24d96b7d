"""Pull requests in the demo's shop that need a backport, or that conflict with their base."""

from support import shop
from support.bug import answer, call
from support.everyday import FAILING_TEST, FIX_EDIT
from support.repos import git

BILL = shop.FILES["bill.py"]
OLD_LINE, FIXED_LINE = FIX_EDIT["input"]["old"], FIX_EDIT["input"]["new"]
FIXED = {"bill.py": BILL.replace(OLD_LINE, FIXED_LINE)}
# The same behaviour as before, on the line that the fix changes.
REWORDED = {"bill.py": BILL.replace(OLD_LINE, "[cents // people for _ in range(people)]")}
RESOLVING_TURNS = [call("write_file", path="bill.py", content=FIXED["bill.py"]), answer("Kept the fix.")]
RELEASE = "release/1.x"


def merged_fix(team, how="merge", on_release=None):
    """Branch off a release, merge a fix of two commits between other changes, and return its number."""
    repo = team.repo
    repo.push({"VERSION": "1.0\n", **(on_release or {})}, RELEASE)
    repo.push(FAILING_TEST, "fix", message="Test the sum")
    repo.push(FIXED, "fix", message="Share the remainder")
    repo.push({"before.txt": "Not for the release.\n"})
    number = repo.open_pull("fix", "Share the remainder")
    repo.merge(number, how)
    repo.push({"after.txt": "Nor is this.\n"})
    return number


def conflicting_pull(team, on_base=None):
    """Open a pull request with the fix, reword the same line on its base, and return its number."""
    number = team.pull(FIXED | FAILING_TEST)
    team.repo.push(REWORDED | (on_base or {}))
    return number


def parents_of(repo, branch, folder):
    return git(repo.clone(folder), "rev-parse", f"origin/{branch}^@").split()


def changed_on(repo, branch, since, folder):
    return git(repo.clone(folder), "diff", "--name-only", f"origin/{since}", f"origin/{branch}").split()
