"""The facts that differ from one forge to another. Code reads them here, and never compares a forge's name.

Every compile loads the profiles, so they must not import an HTTP client.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec import field

from lockstep_runtime.formats import Frozen

if TYPE_CHECKING:
    from lockstep_runtime.forge.rest import RestForge
    from lockstep_runtime.plan import ForgeKind

Params = Mapping[str, str | int]


class Actions(Frozen, frozen=True, kw_only=True):
    """The actions that generated workflows use, each pinned by commit."""

    checkout: str
    uv: str
    upload: str
    download: str
    app: str | None = None  # makes a token for an App, on a forge that has Apps


class WorkflowDialect(Frozen, frozen=True, kw_only=True):
    """Where a forge looks for workflows, how they are written for it, and how it runs them."""

    folder: str
    # The folders that the server reads only while `folder` does not exist.
    fallback_folders: tuple[str, ...] = ()
    actions: Actions
    # What to put before `OWNER/NAME@COMMIT` to name an action on github.com.
    github_action_prefix: str = ""
    # The lines of a workflow's opening comment that say what each job's token can do.
    token_notes: tuple[str, ...]
    token_works_on_github: bool = False  # if not, the job's token is kept from actions that call github.com

    default_runner: str
    runs_in_containers: bool = False  # the usual runner starts each job in a Debian container
    # A regular expression for the labels of the runners that the forge itself hosts, if it has any.
    hosted_runners: str | None = None

    reads_permissions: bool = True  # the forge accepts the key `permissions`
    has_id_token_permission: bool = False  # `permissions` may hold `id-token`
    missing_events: tuple[str, ...] = ()  # a trigger that needs one of these does not compile
    # A concurrency group keeps every waiting run. Otherwise a new run cancels the run that is waiting.
    keeps_queued_runs: bool = False
    cancelling_stops_write_job: bool = False  # in spite of `if: always()`, so a later run writes the record
    run_page_variable: str = "GITHUB_RUN_ID"  # holds the number in the address of a run's page

    # A pull request's workflow runs on its merge with the base branch, and not on its head.
    checks_out_merge: bool = False
    # The expression for the ref whose plan a pull request's workflow pins.
    pull_base: str = "github.event.pull_request.merge_base"
    pull_has_secrets: str | None = None  # a condition, if not every branch's pull request gets the secrets
    label_action: str = "labeled"  # the `action` of the event for a label that was added
    added_labels: str | None = None  # the expression for the labels' names, if one event can add several
    # A `workflow_run` event always names the run's repository and workflow.
    describes_workflow_runs: bool = False
    # A review and each of its comments get their own event, with their text and id. Otherwise one event
    # stands for the whole review, and holds only its body.
    describes_reviews: bool = False


class ApiDialect(Frozen, frozen=True, kw_only=True):
    """How to reach a forge's REST API, and the parameters that its lists take."""

    url_for: Callable[[str], str]  # returns the API's address, given the address of the front page
    token_variables: tuple[str, ...]  # where to look for a token, after LOCKSTEP_TOKEN
    headers: Mapping[str, str]
    page_size: Params
    omits_page_links: bool = False  # a list may have more pages though it sends no `Link` header
    recently_updated_first: Params  # sorts pull requests
    only_issues: Params = field(default_factory=dict)  # leaves pull requests out of a list of issues
    line_comments_path: str = "issues/comments"  # where a comment on a line is found by its id
    filters_pulls_by_head: bool = False
    runs_query: Params = field(default_factory=dict)  # added when workflow runs are listed
    actions_query: Params = field(default_factory=dict)  # added when runs, jobs or artifacts are listed
    lists_runs_to_jobs_since: tuple[int, ...] = ()  # the first version in which a job's token may list runs
    has_artifact_page: bool = False  # a run's web page offers the artifacts that the API leaves out
    # Makes the repository's list of runners include every runner that it can use.
    visible_runners_query: Mapping[str, str] | None = None
    site_runners_path: str | None = None  # lists the whole site's runners, without saying whom they serve


class ForgeProfile(Frozen, frozen=True, kw_only=True):
    """One kind of forge: its names, its dialects and what it can do."""

    name: str  # the value of `forge` in a spec
    # The value of `forge` in a plan. The jobs use the profile of that name, so a forge whose jobs behave
    # like another's can differ from it in its workflows alone.
    kind: ForgeKind
    title: str  # its name in messages
    client: Callable[[], type[RestForge]]  # imports the client's class
    workflow: WorkflowDialect
    api: ApiDialect

    public_url: str | None = None  # the front page of its hosted service
    host_pattern: str  # a regular expression that `init` looks for in origin's host name
    telltale_folder: str | None = None  # a folder from which `init` concludes that a repository is on it
    automatic_user: str  # the login that a job's automatic token acts as
    pull_page: str = "pulls"  # the part of a pull request's address before its number

    # A job's token can do only what `permissions` grants. Otherwise the default branch must be protected.
    enforces_permissions: bool = False
    # The author of the commits that the forge signs for a job. If set, the client has a `commit_signer`.
    signed_author: str | None = None
    rules_can_be_bypassed: bool = False  # every branch rule can make an exception for some account
    # The setting that lets a job's token open pull requests, as `doctor` and as `init` describe it.
    # Without such a setting, proposals need a bot's token.
    allow_pull_requests: str | None = None
    allow_pull_requests_step: str | None = None
    # How to create LOCKSTEP_READ_TOKEN, on a forge whose job tokens cannot always tell who may push.
    how_to_set_read_token: str | None = None
    has_actions_policies: bool = False  # repositories and organisations can restrict which actions run
    has_scanning_alerts: bool = False
    takes_label_ids: bool = False  # `ticket-labels` may give a label by its id
    job_token_sees_teams: bool = True  # and so can ask a team for a review
    repository_variable_wins: bool = False  # over the owner's variable of the same name
    # How an identity token's subject starts in a newer repository, and a command that shows which form
    # the repository {} has.
    subject_with_ids: str | None = None
    subject_command: str | None = None

    @property
    def has_apps(self) -> bool:
        return self.workflow.actions.app is not None

    @property
    def signs_commits(self) -> bool:
        return self.signed_author is not None

    @property
    def uses_read_token(self) -> bool:
        """Whether a job may need LOCKSTEP_READ_TOKEN to find out who has write access, or to read CI logs."""
        return self.how_to_set_read_token is not None
