"""`org sync --remove`: take lockstep out of one of an organisation's repositories."""

from lockstep.files import Files
from lockstep.org.members import Checkout, HostedRepository, Member, Row
from lockstep.org.proposal import PullRequestLimit, SyncPull, removal_proposal
from lockstep.removal import leftovers, text
from lockstep.removal.checkout import remove_from_checkout
from lockstep.removal.deletions import SAVED_REF, deletions_in
from lockstep.removal.installation import installation_in
from lockstep_runtime.forge.connect import connect_with_api


def remove(member: Member, allowance: PullRequestLimit, *, dry_run: bool, allow_downgrade: bool) -> Row:
    """Remove lockstep from a repository: in place for a checkout, or by pull request on a forge."""
    if isinstance(member, Checkout):
        return _from_checkout(member, dry_run)
    with member.opened() as (files, sync_pull):
        assert sync_pull
        edits = deletions_in(files)
        left = _left_on_forge(member, files, sync_pull, {edit.path for edit in edits}) if edits else []
        proposal = removal_proposal(edits, text.pull_request_text(left))
        action, detail = sync_pull.keep(proposal, allowance, dry_run, allow_downgrade)
        return Row(member.name, action, detail, sync_pull.url, left=tuple(left))


def _from_checkout(member: Checkout, dry_run: bool) -> Row:
    git = member.git() if (member.path / ".git").exists() else None
    # The checkouts may come from several forges, and one forge's token must not be sent to another.
    deletions, left = remove_from_checkout(member.path, git, None, dry_run=dry_run)
    notes = (f"lockstep's uncommitted files are saved in {SAVED_REF}",) if deletions.saved else ()
    return Row(member.name, "removed" if deletions.edits else "unchanged", notes=notes, left=tuple(left))


def _left_on_forge(
    member: HostedRepository, files: Files, sync_pull: SyncPull, deleted: set[str]
) -> list[leftovers.Leftover]:
    site = member.site
    installation = installation_in(files)
    forge = connect_with_api(site.api, member.name, site.web_url)
    on_forge = leftovers.on_forge(forge, sync_pull.clone.git, site.remote(member.name), installation)
    return leftovers.grouped([*on_forge, *leftovers.in_files(files, installation, deleted)])
