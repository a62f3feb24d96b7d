"""The client for GitHub."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from lockstep_runtime.forge.branch_rules import BranchRule, skip_if_forbidden
from lockstep_runtime.forge.github import classic_protection
from lockstep_runtime.forge.github.commit_signer import GitHubCommitSigner
from lockstep_runtime.forge.github.profile import ALLOW_PULL_REQUESTS
from lockstep_runtime.forge.github.uploads import signed_urls
from lockstep_runtime.forge.interface import Comment, ForgeError, Pull, PullRequestsOff
from lockstep_runtime.forge.payloads import Label, Review, User, comment_from, oldest_first, parse
from lockstep_runtime.forge.rest import RestForge, fit_title, segment
from lockstep_runtime.formats import Frozen
from lockstep_runtime.git.repository import CommitSigner, Remote
from lockstep_runtime.handoff import ReviewComment
from lockstep_runtime.ledger.store import BRANCH as LEDGER_BRANCH

_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { isResolved comments(first: 1) { nodes { id } } }
} } } }"""


class _Access(Frozen, frozen=True):
    permission: str = "none"
    user: User | None = None


class GitHub(RestForge):
    _branch_page = "tree"

    def can_write(self, user: str, *, labelled: bool = False) -> bool:
        if not user:
            return False
        reply = self.api.find(f"{self.path}/collaborators/{segment(user)}/permission")
        access = parse(reply or {}, _Access)
        # `permission` reports the maintain role as write, and the triage role as read.
        return access.permission in ("admin", "write") and not (access.user and access.user.is_bot)

    def has_auto_merge(self, number: int) -> bool:
        pull = parse(self.api.get(f"{self.path}/pulls/{number}"), dict[str, Any])
        return pull.get("auto_merge") is not None

    def pull_diff(self, number: int) -> str:
        return self.api.request(
            "GET", f"{self.path}/pulls/{number}", accept="application/vnd.github.diff"
        ).text

    def upload_urls(self, number: int, uploads: Sequence[str]) -> list[str]:
        signed = list(signed_urls(self, number))
        unsigned = f"{self.front_page}/user-attachments/assets"
        return [next((url for url in signed if upload in url), f"{unsigned}/{upload}") for upload in uploads]

    def branch_rules(self, branch: str) -> list[BranchRule]:
        """Return the rules from rulesets only. `classic_branch_rules` returns the others."""
        try:
            return parse(
                list(self.api.pages(f"{self.path}/rules/branches/{quote(branch)}")), list[BranchRule]
            )
        except ForgeError as error:
            if "Upgrade to GitHub" in str(error):  # a private repository on a plan that has no rules
                return []
            raise

    def classic_branch_rules(self, branch: str) -> list[BranchRule]:
        return classic_protection.as_branch_rules(
            classic_protection.rule_in_force(self._classic_rules, branch)
        )

    def visible_branch_rules(self, branch: str, exists: bool) -> list[BranchRule]:
        rules: list[BranchRule] = []
        with skip_if_forbidden():
            rules += self.branch_rules(branch)
        with skip_if_forbidden():
            classic = classic_protection.visible_rule(self, branch, LEDGER_BRANCH)
            rules += classic_protection.as_branch_rules(classic)
        return rules

    def required_checks(self, branch: str) -> list[str]:
        rules = self.branch_rules(branch)
        checks = [check for rule in rules for check in rule.parameters.get("required_status_checks", ())]
        from_rulesets = [str(check.get("context")) for check in parse(checks, list[dict[str, Any]])]
        return from_rulesets + classic_protection.required_contexts(self, branch)

    def may_bypass(self, rule: BranchRule) -> bool:
        ruleset = None
        if rule.ruleset_id:
            with skip_if_forbidden():
                ruleset = self.api.get(f"{self.path}/rulesets/{rule.ruleset_id}")
        return parse(ruleset or {}, dict[str, Any]).get("current_user_can_bypass") in ("always", "exempt")

    def close_ticket(self, number: int, *, completed: bool = True) -> None:
        fields = {"state": "closed", "state_reason": "completed" if completed else "not_planned"}
        self.api.send("PATCH", f"{self.path}/issues/{number}", fields, repeatable=True)

    def commit_signer(self, remote: Remote) -> CommitSigner:
        return GitHubCommitSigner(self, remote)

    def is_organisation(self, owner: User) -> bool:
        return owner.type == "Organization"

    def inherited_settings_path(self, what: str, owner: User, is_organisation: bool) -> str | None:
        if not is_organisation:
            return None
        if what == "runners":
            return f"/orgs/{owner.login}/actions/runners"
        return f"{self.path}/actions/organization-{what}"

    @property
    def has_hosted_runners(self) -> bool:
        return not self._is_enterprise_server

    @property
    def _is_enterprise_server(self) -> bool:
        return self.api.url.endswith("/api/v3")

    @cached_property
    def _classic_rules(self) -> list[classic_protection.ClassicRule]:
        return classic_protection.all_rules(self)

    @cached_property
    def _login(self) -> str:
        try:
            return parse(self.api.get("/user"), User).login
        except ForgeError as error:
            if error.status != 403:
                raise
        # The automatic token and App tokens may not call /user, but GraphQL gives their login.
        return parse(self._query("{viewer{login}}").get("viewer"), User).login.removesuffix("[bot]") + "[bot]"

    def _query(self, query: str, **variables: object) -> dict[str, Any]:
        path = "/../graphql" if self._is_enterprise_server else "/graphql"
        reply = self.api.send("POST", path, {"query": query, "variables": variables}, repeatable=True)
        return parse(reply, dict[str, Any]).get("data") or {}

    def query_repository(self, query: str, **variables: object) -> dict[str, Any]:
        """Return the `repository` of a GraphQL query with `$owner` and `$name`. It is empty if refused."""
        owner, name = self.repo.split("/")
        return self._query(query, owner=owner, name=name, **variables).get("repository") or {}

    def _is_us(self, user: User) -> bool:
        return user.login == self._login

    def _issue(self, number: int) -> dict[str, Any]:
        issue = super()._issue(number)
        # A transferred issue redirects just as an issue in a renamed repository does.
        issue_repo = "/".join(str(issue.get("repository_url")).split("/")[-2:])
        if issue_repo.lower() != self.repo.lower() and issue_repo != self.repository.full_name:
            raise ForgeError(f"#{number} was transferred to {issue_repo}", 301, code="ticket-not-found")
        return issue

    def _comments(self, number: int) -> Iterable[Any]:
        return self.api.pages(f"{self.path}/issues/{number}/comments")

    def _history(self, number: int) -> Iterable[Any]:
        return self.api.pages(f"{self.path}/issues/{number}/events")

    def _all_inline_comments(self, number: int, reviews: Sequence[Review]) -> list[tuple[Comment, Any]]:
        submitted = {review.id for review in reviews}
        listed = oldest_first(self.api.pages(f"{self.path}/pulls/{number}/comments"))
        return [
            (comment_from(json), json) for json in listed if json.get("pull_request_review_id") in submitted
        ]

    def _inline_comments(self, number: int, reviews: Sequence[Review]) -> Iterable[Comment]:
        found = self._all_inline_comments(number, reviews)
        resolved_node_ids = set(self._resolved_threads(number)) if found else set()
        resolved_ids = {json["id"] for _, json in found if json.get("node_id") in resolved_node_ids}
        return [
            comment
            for comment, json in found
            if resolved_ids.isdisjoint((json["id"], json.get("in_reply_to_id")))
        ]

    def _resolved_threads(self, number: int) -> Iterator[str]:
        """Yield the node id of each resolved thread's first comment.

        Only GraphQL reports resolved threads.
        """
        after = None
        while True:
            if not (pull := self.query_repository(_THREADS, number=number, after=after).get("pullRequest")):
                return
            threads = pull["reviewThreads"]
            for thread in threads["nodes"]:
                if thread["isResolved"]:
                    for comment in thread["comments"]["nodes"]:
                        yield comment["id"]
            if not threads["pageInfo"]["hasNextPage"]:
                return
            after = threads["pageInfo"]["endCursor"]

    def _label_reference(self, label: Label) -> str:
        return label.name

    def _remove_label_from_ticket(self, number: int, label: Label) -> None:
        self.api.send("DELETE", f"{self.path}/issues/{number}/labels/{segment(label.name)}", repeatable=True)

    def _pulls_from(self, branch: str, base_branch: str) -> Iterable[Any]:
        owner = self.repository.full_name.partition("/")[0]
        return self.api.pages(f"{self.path}/pulls", {"state": "all", "head": f"{owner}:{branch}"})

    def _create_pull(self, fields: dict[str, str], draft: bool) -> Any:
        try:
            return self.api.send("POST", f"{self.path}/pulls", {**fields, "draft": draft})
        except ForgeError as error:
            if error.status == 403 and "not permitted to create" in str(error):
                raise PullRequestsOff(ALLOW_PULL_REQUESTS, 403, code="pull-requests-disabled") from error
            # Some plans have no drafts in private repositories.
            if (
                draft
                and error.status == 422
                and "draft pull requests are not supported" in str(error).lower()
            ):
                return self._create_pull({**fields, "title": fit_title(f"Draft: {fields['title']}")}, False)
            raise

    def _review_lines(self, pull: Pull, comments: Sequence[ReviewComment]) -> list[dict[str, object]]:
        return [
            {"path": each.path, "line": each.line, "side": "RIGHT", "body": each.body} for each in comments
        ]
