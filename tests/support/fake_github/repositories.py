"""Routes for users, organisations, repositories, their files and their workflows."""

import base64

from support.fake_github import classic_protection, shapes
from support.fake_github.routing import REPO, Rejected, found, route
from support.http_server import Reply


@route("GET", "/user")
def whoami(request):
    if request.token.is_app:
        raise Rejected(403, "Resource not accessible by integration")
    return shapes.profile(request.hub, request.login)


@route("POST", "/graphql")
def graphql(request):
    if request.json["query"] == "{viewer{login}}":
        return {"data": {"viewer": {"login": request.login}}}
    query, asked = request.json["query"], request.json["variables"]
    if "enablePullRequestAutoMerge" in query:
        return _enable_auto_merge(request, asked)
    repo = request.hub.repo_named(f"{asked['owner']}/{asked['name']}")
    if "refUpdateRule" in query:
        return classic_protection.visible_rules(request, repo, asked)
    if "branchProtectionRules" in query:
        return classic_protection.all_rules(request, repo, asked)
    assert "reviewThreads" in query, "the fake does not know this GraphQL query"
    if not request.token.allows("pull-requests", "read"):
        return {"data": {"repository": {"pullRequest": None}}, "errors": [{"type": "FORBIDDEN"}]}
    pull = repo.issues[asked["number"]].pull
    threads = [
        {"isResolved": post.id in pull.resolved, "comments": {"nodes": [{"id": f"node{post.id}"}]}}
        for post in pull.comments
        if "in_reply_to_id" not in post.extra
    ]
    start = int(asked["after"] or 0)
    end = start + request.hub.max_page
    page = {
        "nodes": threads[start:end],
        "pageInfo": {"hasNextPage": end < len(threads), "endCursor": str(end)},
    }
    return {"data": {"repository": {"pullRequest": {"reviewThreads": page}}}}


def _enable_auto_merge(request, asked):
    items = (item for repo in request.hub.repos for item in repo.issues.values())
    pull = next(item.pull for item in items if f"node{item.id}" == asked["id"])
    if not all(request.token.allows(scope, "write") for scope in ("contents", "pull-requests")):
        return {"errors": [{"type": "FORBIDDEN", "message": "Resource not accessible by integration"}]}
    if asked["commit"] != pull.head:
        return {"errors": [{"type": "UNPROCESSABLE", "message": "The head is not the expected commit"}]}
    pull.auto_merge = asked["method"], asked["commit"]
    return {"data": {"enablePullRequestAutoMerge": {"clientMutationId": None}}}


@route("GET", "/orgs/{org}/repos")
def list_repos(request):
    repos = [repo for repo in request.hub.repos if repo.owner.lower() == request.args["org"].lower()]
    return request.page(found(repos or None), lambda repo: shapes.repository(request.hub, repo))


@route("GET", REPO)
def get_repo(request):
    return shapes.repository(request.hub, request.repo)


@route("PATCH", REPO, "administration", role="admin")
def edit_repo(request):
    repo = request.repo
    if "name" in request.json:
        repo.former_names.append(repo.full_name)
    for name in ("name", "archived", "default_branch"):
        setattr(repo, name, request.json.get(name, getattr(repo, name)))
    return shapes.repository(request.hub, repo)


@route("POST", REPO + "/forks", "administration")
def fork(request):
    source = request.repo
    copy = request.hub.add_repo(request.login, source.name, source.default_branch, {request.login: "admin"})
    copy.fork = True
    copy.git("fetch", source.folder, "refs/heads/*:refs/heads/*")
    return Reply(202, shapes.repository(request.hub, copy))


@route("GET", REPO + "/collaborators/{username}/permission")
def permission(request):
    login = request.args["username"].lower()
    found(next((token for token in request.hub.tokens.values() if token.login == login), None))
    role = request.repo.roles.get(login, "none" if login.endswith("[bot]") else "read")
    folded = {"triage": "read", "maintain": "write"}.get(role, role)
    return {
        "permission": folded,
        "role_name": role,
        "user": {**shapes.user(request.hub, login), "role_name": role},
    }


@route("GET", REPO + "/contents/{path}", "contents")
def get_file(request):
    repo, path = request.repo, request.args["path"]
    name = f"{request.call.query.get('ref', repo.default_branch)}:{path}"
    content = found(repo.git("cat-file", "blob", name))
    if "raw" in request.call.headers.get("accept", ""):
        return Reply(200, content)
    url = request.hub.url + request.call.path
    return {
        **dict.fromkeys(("url", "git_url", "html_url", "download_url"), url),
        "_links": dict.fromkeys(("self", "git", "html"), url),
        "type": "file",
        "name": path.rpartition("/")[2],
        "path": path,
        "sha": repo.resolve(name),
        "size": len(content),
        "encoding": "base64",
        "content": base64.encodebytes(content).decode(),
    }


@route("GET", REPO + "/actions/permissions/workflow", "administration", role="admin")
def workflow_settings(request):
    allowed = request.repo.actions_may_open_pulls
    return {"default_workflow_permissions": "read", "can_approve_pull_request_reviews": allowed}


@route("POST", REPO + "/actions/workflows/{workflow_id}/dispatches", "actions", role="write")
def dispatch(request):
    name = f"{request.json['ref']}:.github/workflows/{request.args['workflow_id']}"
    if b"workflow_dispatch" not in found(request.repo.git("cat-file", "blob", name)):
        raise Rejected(422, "Workflow does not have 'workflow_dispatch' trigger")
    return Reply(204)
