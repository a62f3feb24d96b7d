"""Routes for git's objects. An app's commit is signed, unless it names an author or a committer."""

import base64
import time

from support.fake_github.routing import REPO, Rejected, found, route
from support.fake_github.state import SEAL
from support.http_server import Reply


def _made(request, sha, **more):
    return Reply(201, {"sha": sha, "url": f"{request.hub.url}{request.call.path}/{sha}", **more})


def _need(request, sha, kind):
    if request.repo.kind_of(sha) != kind:
        raise Rejected(422, f"{sha} is not a valid {kind}")


@route("POST", REPO + "/git/blobs", "contents", role="write")
def create_blob(request):
    content = request.json["content"].encode()
    is_encoded = request.json.get("encoding") == "base64"
    return _made(request, request.repo.store("blob", base64.b64decode(content) if is_encoded else content))


@route("POST", REPO + "/git/trees", "contents", role="write")
def create_tree(request):
    repo, entries = request.repo, request.json["tree"]
    index = {"GIT_INDEX_FILE": str(repo.folder / f"index-{next(request.hub.ids)}")}
    if not entries:
        raise Rejected(422, "Invalid tree info")
    if base := request.json.get("base_tree"):
        _need(request, base, "tree")
        repo.git("read-tree", base, env=index)
    rows = []
    for entry in entries:
        if ("sha" in entry) == ("content" in entry):
            raise Rejected(422, "Must supply either tree.sha or tree.content")
        if entry["path"].startswith(".github/workflows/") and not request.token.allows("workflows", "write"):
            raise Rejected(403, "Resource not accessible by integration")
        sha = repo.store("blob", entry["content"].encode()) if "content" in entry else entry["sha"]
        if sha is None and not repo.resolve(f"{base}:{entry['path']}"):
            raise Rejected(422, "GitRPC::BadObjectState")
        rows.append(f"{entry['mode'] if sha else 0} {sha or '0' * 40}\t{entry['path']}\0")
    repo.git("update-index", "-z", "--index-info", env=index, stdin="".join(rows).encode())
    return _made(request, repo.git("write-tree", env=index).decode().strip(), tree=[], truncated=False)


@route("POST", REPO + "/git/commits", "contents", role="write")
def create_commit(request):
    fields, parents = request.json, request.json.get("parents", [])
    _need(request, fields["tree"], "tree")
    for parent in parents:
        _need(request, parent, "commit")
    is_signed = request.token.is_app and not fields.keys() & {"author", "committer", "signature"}
    who = {"name": request.login, "email": f"{request.login}@example.invalid", "date": request.hub.now()}
    moment = f"{int(time.time())} +0000"
    head = [f"tree {fields['tree']}", *(f"parent {parent}" for parent in parents)]
    head += [f"{role} {who['name']} <{who['email']}> {moment}" for role in ("author", "committer")]
    if is_signed:
        head.append(f"gpgsig {SEAL} {next(request.hub.ids)}")
    sha = request.repo.store("commit", "\n".join([*head, "", fields["message"]]).encode())
    link = {"url": request.hub.url, "html_url": request.hub.url}
    verification = dict.fromkeys(("signature", "payload", "verified_at"))
    return _made(
        request,
        sha,
        **{"node_id": sha, "html_url": request.hub.url, "author": who, "committer": who},
        message=fields["message"],
        tree={"sha": fields["tree"], "url": request.hub.url},
        parents=[{"sha": parent, **link} for parent in parents],
        verification=verification | {"verified": is_signed, "reason": "valid" if is_signed else "unsigned"},
    )


@route("GET", REPO + "/commits", "contents")
def list_commits(request):
    query, url = request.call.query, request.hub.url
    tip = found(request.repo.resolve(f"refs/heads/{query.get('sha', request.repo.default_branch)}"))
    links = dict.fromkeys(("url", "html_url", "comments_url"), url)
    people = dict.fromkeys(("author", "committer"))

    def shape(sha):
        inner = {**people, "url": url, "message": "", "comment_count": 0, "tree": {"sha": sha, "url": url}}
        return {**links, **people, "sha": sha, "node_id": "commit", "parents": [], "commit": inner}

    return request.page(
        request.repo.git("rev-list", tip, "--", query.get("path", ".")).decode().split(), shape
    )
