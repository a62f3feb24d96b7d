"""Routes for what an administrator sets. A test puts it in `repo.settings`:

`secrets`, `variables`, `runners` and their `organization-` twins, each a dict by name (a runner's value is
its status, then its labels); `permissions` and `selected-actions`, with their twins too; `rules`, a list of
types or whole rules by branch glob; `bypass`, the logins that they spare; `push-protection`, a banned text.
"""

from fnmatch import fnmatchcase

from support.fake_github.routing import REPO, Rejected, found, route

_DATES = dict.fromkeys(("created_at", "updated_at"), "2026-01-01T00:00:00Z")
_SHAPES = {
    "secrets": lambda name, value: {"name": name, **_DATES},
    "variables": lambda name, value: {"name": name, "value": value, **_DATES},
    "runners": lambda name, value: {
        **{"id": 1, "name": name, "os": "linux", "busy": False, "status": value[0]},
        "labels": [{"name": label} for label in value[1:]],
    },
}


def _listing(request, repo, key):
    what, held = key.removeprefix("organization-"), repo.settings.get(key, {})
    if what != key and repo.personal:
        raise Rejected(422, "Validation Failed")
    reply = request.page(list(held.items()), lambda item: _SHAPES[what](*item))
    reply.body = {"total_count": len(held), what: reply.body}
    return reply


for _key in ("secrets", "variables", "runners", "organization-secrets", "organization-variables"):
    route("GET", f"{REPO}/actions/{_key}", "administration", role="admin")(
        lambda request, key=_key: _listing(request, request.repo, key)
    )


@route("GET", "/orgs/{org}/actions/runners")
def organisation_runners(request):
    repo = found(next((repo for repo in request.hub.repos if repo.owner == request.args["org"]), None))
    return _listing(request, repo, "organization-runners")


@route("GET", REPO + "/actions/permissions", "administration", role="admin")
def permissions(request):
    return request.repo.settings.get("permissions", {"enabled": True, "allowed_actions": "all"})


@route("GET", REPO + "/rules/branches/{branch}")
def rules(request):
    held = request.repo.settings.get("rules", {})
    kinds = [kind for glob in held if fnmatchcase(request.args["branch"], glob) for kind in held[glob]]
    return request.page(
        kinds, lambda kind: {"ruleset_id": 1} | (kind if isinstance(kind, dict) else {"type": kind})
    )


@route("GET", REPO + "/rulesets/{ruleset_id}")
def ruleset(request):
    may = request.login in request.repo.settings.get("bypass", ())
    facts = {"id": 1, "name": "rules", "source": request.repo.full_name, "enforcement": "active"}
    return facts | {"current_user_can_bypass": "always" if may else "never"}


@route("GET", REPO + "/actions/permissions/selected-actions", "administration", role="admin")
def selected_actions(request):
    return request.repo.settings.get("selected-actions", {})


def _of_the_organisation(request, key, default):
    repo = found(next((repo for repo in request.hub.repos if repo.owner == request.args["org"]), None))
    if not repo.has_role(request.login, "admin"):
        raise Rejected(403, "You must be an org admin")
    return repo.settings.get(f"organization-{key}", default)


@route("GET", "/orgs/{org}/actions/permissions")
def organisation_permissions(request):
    return _of_the_organisation(
        request, "permissions", {"enabled_repositories": "all", "allowed_actions": "all"}
    )


@route("GET", "/orgs/{org}/actions/permissions/selected-actions")
def organisation_actions(request):
    return _of_the_organisation(request, "selected-actions", {})


@route("GET", "/orgs/{org}/actions/permissions/workflow")
def organisation_workflows(request):
    allowed = _of_the_organisation(request, "may-open-pulls", True)
    return {"default_workflow_permissions": "read", "can_approve_pull_request_reviews": allowed}
