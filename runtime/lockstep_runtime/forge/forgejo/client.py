"""The client for Forgejo and Gitea."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any
from urllib.parse import quote

from lockstep_runtime.forge.branch_rules import RESTRICTED, SIGNED, BranchRule, skip_if_forbidden
from lockstep_runtime.forge.forgejo import protection
from lockstep_runtime.forge.forgejo.profile import FORGEJO, HOW_TO_SET_READ_TOKEN
from lockstep_runtime.forge.forgejo.write_access import WriteAccess, teams_of
from lockstep_runtime.forge.gitea import GITEA
from lockstep_runtime.forge.interface import Comment, ForgeError, Pull, PullRequestsOff, Unanswered
from lockstep_runtime.forge.payloads import (
    AUTOMATIC_USER_ID,
    Label,
    Review,
    User,
    comment_from,
    labels_from,
    oldest_first,
    parse,
    ticket_from,
)
from lockstep_runtime.forge.rest import LOOK_BACK, ReadingTeam, RestForge, Server, fit_title, segment
from lockstep_runtime.handoff import ReviewComment
from lockstep_runtime.plan import READ_TOKEN

DRAFT_PREFIX = "WIP: "
MERGE_SCHEDULED = "pull_scheduled_merge"
MERGE_CANCELLED = "pull_cancel_scheduled_merge"


class Forgejo(RestForge):
    _branch_page = "src/branch"

    def can_write(self, user: str, *, labelled: bool = False) -> bool:
        return self._write_access(user, labelled=labelled) is True

    def write_access_doubt(self, user: str) -> str | None:
        if self._write_access(user, labelled=False) is not None:
            return None
        cause = "the job's token may not see who is in which team"
        if self.owner_api:
            cause = f"{READ_TOKEN} is set, but it has expired or may not see who is in which team"
        return (
            f"lockstep cannot tell whether {user} has write access to this repository, because {cause}. "
            f"To let it check, {HOW_TO_SET_READ_TOKEN}"
        )

    def _write_access(self, user: str, *, labelled: bool) -> bool | None:
        if not user:
            return False
        answer = WriteAccess(self.api, self.repo, user).check(labelled=labelled)
        if answer is not None or self.owner_api is None:
            return answer
        try:
            return WriteAccess(self.owner_api, self.repo, user).check(labelled=labelled)
        except ForgeError as error:
            if error.status not in (401, 403, 404):
                raise
            return None

    def has_auto_merge(self, number: int) -> bool:
        # Only the timeline shows a scheduled merge.
        kinds = [json.get("type") for json in oldest_first(self._history(number))]
        switches = [kind for kind in kinds if kind in (MERGE_SCHEDULED, MERGE_CANCELLED)]
        return switches[-1:] == [MERGE_SCHEDULED]

    def pull_diff(self, number: int) -> str:
        return self.api.request("GET", f"{self.path}/pulls/{number}.diff", accept="text/plain").text

    def labels(self) -> list[Label]:
        try:
            shared = labels_from(list(self.api.pages(f"/orgs/{self.repo.partition('/')[0]}/labels")))
        except ForgeError as error:
            if error.status not in (401, 403, 404):  # no organisation, or a token limited to this repository
                raise
            shared = ()
        return [*super().labels(), *shared]

    def upload_urls(self, number: int, uploads: Sequence[str]) -> list[str]:
        return [f"{self.front_page}/attachments/{upload}" for upload in uploads]

    def reading_teams(self) -> list[ReadingTeam]:
        teams = teams_of(self.api, self.repo)
        if teams is None:
            raise ForgeError("this token may not list the repository's teams", 403, code="teams-not-listed")
        return sorted(ReadingTeam(team.name, team.can_label) for team in teams if not team.can_push)

    def branch_rules(self, branch: str) -> list[BranchRule]:
        return protection.rules_for(self.api, self.path, branch)

    def visible_branch_rules(self, branch: str, exists: bool) -> list[BranchRule]:
        """Return the branch's rules, as far as this token can find them out.

        Only an administrator may list the rules, but an existing branch reports whether this token may push.
        """
        rules: list[BranchRule] = []
        with skip_if_forbidden():
            rules = protection.rules_for(self.owner_api or self.api, self.path, branch)
        found = self.api.find(f"{self.path}/branches/{quote(branch)}") if exists else None
        if found is not None:
            facts = parse(found, dict[str, Any])
            rules = [rule for rule in rules if rule.type == SIGNED]
            if facts.get("protected") and not facts.get("user_can_push"):
                rules.append(BranchRule("update"))
        elif rules and not self.has_automatic_token:
            rules = [rule for rule in rules if rule.type != RESTRICTED]
        return rules

    def required_checks(self, branch: str) -> list[str]:
        facts = parse(self.api.get(f"{self.path}/branches/{quote(branch)}"), dict[str, Any])
        patterns = facts.get("status_check_contexts") if facts.get("enable_status_check") else None
        return parse(patterns or [], list[str])

    def job_satisfies(self, check: str, workflow: str, job: str) -> bool:
        # A rule here is a glob whose `*` also matches a slash.
        return fnmatchcase(f"{workflow} / {job} (pull_request)", check)

    @cached_property
    def server(self) -> Server:
        text = parse(self.api.get("/version"), dict[str, str]).get("version", "")
        version = tuple(int(number) for number in re.findall(r"[0-9]+", text)[:2])
        # Gitea's major version is 1. Forgejo's has been 7 or more since 2024.
        return Server(GITEA if version[:1] == (1,) else FORGEJO, version)

    def is_organisation(self, owner: User) -> bool:
        return self.api.find(f"/orgs/{owner.login}") is not None

    def inherited_settings_path(self, what: str, owner: User, is_organisation: bool) -> str:
        if is_organisation:
            return f"/orgs/{owner.login}/actions/{what}"
        if what == "secrets":
            raise ForgeError(
                f"the API does not list the secrets of {owner.login}'s account", code="settings-not-listed"
            )
        if parse(self.api.get("/user"), User).login != owner.login:
            raise ForgeError(f"only {owner.login} may list that account's {what}", code="settings-not-listed")
        return f"/user/actions/{what}"

    @property
    def has_automatic_token(self) -> bool:
        return self._user is not None and self._user.id == AUTOMATIC_USER_ID

    @cached_property
    def _user(self) -> User | None:
        """The account that the token belongs to, or None if the token lacks the scope read:user."""
        try:
            return parse(self.api.get("/user"), User)
        except ForgeError as error:
            if error.status not in (401, 403, 404):
                raise
            return None

    def _is_us(self, user: User) -> bool:
        if user.id == AUTOMATIC_USER_ID:
            return True
        return user.login == self._user.login if self._user else self.can_write(user.login)

    def _comments(self, number: int) -> Iterable[Any]:
        return parse(self.api.get(f"{self.path}/issues/{number}/comments") or [], list[Any])  # never paged

    def _history(self, number: int) -> Iterable[Any]:
        # The server filters after paging, so a long review can leave an empty page in the middle.
        # Without a page number, a server sends either everything or the first page.
        path = f"{self.path}/issues/{number}/timeline"
        return [*parse(self.api.get(path) or [], list[Any]), *self.api.pages(path)]

    def _all_inline_comments(self, number: int, reviews: Sequence[Review]) -> list[tuple[Comment, Any]]:
        path = f"{self.path}/pulls/{number}/reviews"
        listed = [json for review in reviews for json in self.api.get(f"{path}/{review.id}/comments") or ()]
        return [(comment_from(json, position_is_line=True), json) for json in oldest_first(listed)]

    def _inline_comments(self, number: int, reviews: Sequence[Review]) -> Iterator[Comment]:
        found = self._all_inline_comments(number, reviews)
        # A thread is all the comments on one line, and only its first comment names who resolved it.
        resolved = {comment.place for comment, json in found if json.get("resolver")}
        return (comment for comment, _ in found if comment.place not in resolved)

    def _label_reference(self, label: Label) -> int:
        return label.id

    def _remove_label_from_ticket(self, number: int, label: Label) -> None:
        path = f"{self.path}/issues/{number}/labels"
        try:
            self.api.send("DELETE", f"{path}/{label.id}")
        except Unanswered:
            # The automatic token always gets a 500 from DELETE, but it may replace the whole set. This is
            # only a fallback, because it would undo a label that someone adds between the two calls.
            kept = [each.id for each in self._labels_on(number) if each.id != label.id]
            self.api.send("PUT", path, {"labels": kept}, repeatable=True)

    def _pulls_from(self, branch: str, base_branch: str) -> Iterator[Any]:
        if exact := self.api.find(f"{self.path}/pulls/{segment(base_branch)}/{quote(branch)}"):
            yield exact
        # The lookup above finds only one pull request, and misses any whose base was changed.
        # Gitea ignores `head` and lists them all, so the search stops at old pull requests.
        oldest = datetime.now(UTC) - LOOK_BACK
        query = {"state": "all", "head": branch, "sort": "recentupdate"}
        for json in self.api.pages(f"{self.path}/pulls", query):
            if (updated := ticket_from(json).updated) and updated < oldest:
                return
            yield json

    def _create_pull(self, fields: dict[str, str], draft: bool) -> Any:
        title = fit_title(DRAFT_PREFIX + fields["title"]) if draft else fields["title"]
        try:
            return self.api.send("POST", f"{self.path}/pulls", {**fields, "title": title})
        except ForgeError as error:
            # Gitea 1.25 gives the automatic token the first message. Forgejo 15 reportedly gives the second.
            if "must be a collaborator" in str(error) or "Can't read pulls" in str(error):
                raise PullRequestsOff(
                    "this server does not let the job's token open pull requests; give the write job the "
                    "token of a bot account that has write access",
                    403,
                    code="bot-token-required",
                ) from error
            raise

    def _review_lines(self, pull: Pull, comments: Sequence[ReviewComment]) -> list[dict[str, object]]:
        # A call that failed halfway leaves its comments in a pending review, which the next call submits.
        pending = [
            review
            for review in self._reviews(pull.number)
            if review.state == "PENDING" and review.user and self._is_us(review.user)
        ]
        already_pending = {
            (each.path, each.line, each.body) for each in self._inline_comments(pull.number, pending)
        }
        return [
            {"path": each.path, "new_position": each.line, "body": each.body}
            for each in comments
            if (each.path, each.line, each.body) not in already_pending
        ]
