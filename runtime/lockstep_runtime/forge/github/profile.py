"""What GitHub can do, and how its workflows and API calls are written."""

from typing import TYPE_CHECKING

from lockstep_runtime.forge import pins
from lockstep_runtime.forge.profile import Actions, ApiDialect, ForgeProfile, WorkflowDialect

if TYPE_CHECKING:
    from lockstep_runtime.forge.rest import RestForge

_SETTING = '"Allow GitHub Actions to create and approve pull requests" under Settings, Actions, General'
ALLOW_PULL_REQUESTS = f"turn on {_SETTING}, in the repository and in its organisation"


def _client() -> "type[RestForge]":
    # The HTTP client is slow to import, and a compile does not need it.
    from lockstep_runtime.forge.github.client import GitHub

    return GitHub


def _api_url(web_url: str) -> str:
    host = web_url.partition("://")[2].removeprefix("www.")
    return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{web_url}/api/v3"


GITHUB = ForgeProfile(
    name="github",
    kind="github",
    title="GitHub",
    client=_client,
    workflow=WorkflowDialect(
        folder=".github/workflows",
        actions=Actions(
            checkout=pins.CHECKOUT,
            uv=pins.SETUP_UV,
            upload="actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0",
            download="actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
            app="actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1",
        ),
        token_notes=(
            "`work` holds the model key and can only read. "
            "`write` can write, and runs no model and none of its code.",
        ),
        token_works_on_github=True,
        default_runner="ubuntu-24.04",
        hosted_runners=r"ubuntu-(latest|slim|\d\d\.04)(-arm)?",
        has_id_token_permission=True,
        checks_out_merge=True,
        pull_base="github.event.pull_request.base.ref",
        # Like a fork, Dependabot gets no secrets.
        pull_has_secrets="github.secret_source != 'Dependabot'",
        describes_workflow_runs=True,
        describes_reviews=True,
    ),
    api=ApiDialect(
        url_for=_api_url,
        token_variables=("GITHUB_TOKEN", "GH_TOKEN"),
        headers={"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
        page_size={"per_page": 100},
        recently_updated_first={"sort": "updated", "direction": "desc"},
        line_comments_path="pulls/comments",
        filters_pulls_by_head=True,
        actions_query={"per_page": 100},
    ),
    public_url="https://github.com",
    host_pattern=r"github|\.ghe\.com$",
    automatic_user="github-actions",
    pull_page="pull",
    enforces_permissions=True,
    signed_author="github-actions[bot] <41898282+github-actions[bot]@users.noreply.github.com>",
    rules_can_be_bypassed=True,
    allow_pull_requests=ALLOW_PULL_REQUESTS,
    allow_pull_requests_step=f"Turn on {_SETTING}.",
    has_actions_policies=True,
    has_scanning_alerts=True,
    job_token_sees_teams=False,
    repository_variable_wins=True,
    subject_with_ids="repo:OWNER@ID/REPO@ID",
    subject_command="gh api repos/{}/actions/oidc/customization/sub",
)
