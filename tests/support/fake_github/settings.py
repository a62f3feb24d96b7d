"""Routes for what an administrator sets. A test puts it in `repo.settings`:

`secrets`, `variables`, `runners` and their `organization-` twins, each a dict by name (a runner's value is
its status, then its labels); `permissions`; `rules`, a list of types by branch glob; `signatures`.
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
    return request.page(kinds, lambda kind: {"type": kind, "ruleset_id": 1})


@route("GET", REPO + "/branches/{branch}/protection/required_signatures", "administration")
def signatures(request):
    found(request.repo.has_role(request.login, "admin") or None)
    if "signatures" not in request.repo.settings:
        raise Rejected(404, "Branch not protected")
    return {"url": request.hub.url + request.call.path, "enabled": request.repo.settings["signatures"]}
