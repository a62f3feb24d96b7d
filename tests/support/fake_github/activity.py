"""Routes for reactions, releases, the project's own CI and its scanning alerts."""

from support.fake_github import shapes
from support.fake_github.issues import EITHER
from support.fake_github.routing import REPO, found, invalid, route
from support.wire import Reply

COMMENT = REPO + "/issues/comments/{comment_id}"


def _comment(request):
    posts = {post.id: (issue, post) for issue in request.repo.issues.values() for post in issue.comments}
    return found(posts.get(int(request.args["comment_id"])))


@route("GET", COMMENT, EITHER)
def get_comment(request):
    return shapes.comment(request.hub, request.repo, *_comment(request))


def _reaction(request, post, login, content):
    who = shapes.user(request.hub, login)
    return {
        "id": post,
        "node_id": "reaction",
        "user": who,
        "content": content,
        "created_at": request.hub.now(),
    }


@route("POST", COMMENT + "/reactions", EITHER)
def react(request):
    reaction = _comment(request)[1].id, request.login, request.json["content"]
    request.repo.reactions.append(reaction)
    return Reply(201, _reaction(request, *reaction))


@route("GET", COMMENT + "/reactions", EITHER)
def list_reactions(request):
    held = [each for each in request.repo.reactions if each[0] == _comment(request)[1].id]
    return request.page(held, lambda each: _reaction(request, *each))


def _release(request, held):
    url = f"{request.hub.url}/releases/{held['id']}"
    return {
        **dict.fromkeys(("url", "html_url", "assets_url", "upload_url", "tarball_url", "zipball_url"), url),
        **{
            "node_id": "release",
            "target_commitish": "trunk",
            "name": None,
            "prerelease": False,
            "assets": [],
        },
        **{"draft": False, "created_at": request.hub.now(), "published_at": None},
        "author": shapes.user(request.hub, request.login),
        **held,
    }


@route("GET", REPO + "/releases", "contents")
def list_releases(request):
    sees_drafts = request.token.allows("contents", "write")
    seen = [each for each in reversed(request.repo.releases) if sees_drafts or not each.get("draft")]
    return request.page(seen, lambda held: _release(request, held))


@route("POST", REPO + "/releases", "contents", role="write")
def create_release(request):
    releases = request.repo.releases
    if any(each["tag_name"] == request.json["tag_name"] and not each.get("draft") for each in releases):
        raise invalid("Release", "tag_name already exists")
    releases.append({"id": next(request.hub.ids), **request.json})
    return Reply(201, _release(request, releases[-1]))


@route("PATCH", REPO + "/releases/{release_id}", "contents", role="write")
def edit_release(request):
    held = found(next((r for r in request.repo.releases if r["id"] == int(request.args["release_id"])), None))
    held |= {"tag_name": "untagged"} | request.json  # as GitHub does to a draft
    return _release(request, held)


def run_of(hub, repo, number):
    """A failed run, as the API and the event both have it."""
    held, home = repo.runs[number], shapes.repository(hub, repo)
    links = "jobs logs check_suite artifacts cancel rerun workflow html"
    return {
        **{f"{name}_url": hub.url for name in links.split()},
        **{
            "id": number,
            "node_id": "run",
            "run_number": number,
            "run_attempt": 1,
            "workflow_id": 1,
            "url": hub.url,
        },
        **{"name": "CI", "display_title": "CI", "path": ".github/workflows/ci.yml", "event": "push"},
        **{"status": "completed", "conclusion": "failure", "pull_requests": [], "head_commit": None},
        **{"created_at": hub.now(), "updated_at": hub.now(), "repository": home},
        "head_repository": shapes.repository(hub, held["source"]),
        "head_sha": held["commit"],
        "head_branch": held["branch"],
        "actor": shapes.user(hub, held["actor"]),
    }


@route("GET", REPO + "/actions/runs", "actions")
def list_runs(request):
    hub, repo = request.hub, request.repo
    runs = [
        run_of(hub, repo, n)
        for n, run in repo.runs.items()
        if run["commit"] == request.call.query["head_sha"]
    ]
    return {"total_count": len(runs), "workflow_runs": runs}


@route("GET", REPO + "/actions/runs/{run_id}/jobs", "actions")
def list_jobs(request):
    number, now = int(request.args["run_id"]), request.hub.now()
    done = {"status": "completed", "conclusion": "failure", "started_at": now, "completed_at": now}
    job = {
        **dict.fromkeys(("run_url", "url", "html_url", "check_run_url"), request.hub.url),
        **dict.fromkeys(("runner_id", "runner_name", "runner_group_id", "runner_group_name", "head_branch")),
        **{
            "id": number,
            "run_id": number,
            "node_id": "job",
            "name": "test",
            "workflow_name": "CI",
            "labels": [],
        },
        **{"head_sha": found(request.repo.runs.get(number))["commit"], "created_at": now, **done},
        "steps": [{"name": "Run the tests", "number": 2, **done}],
    }
    return {"total_count": 1, "jobs": [job]}


@route("GET", REPO + "/actions/jobs/{job_id}/logs", "actions")
def job_log(request):
    number = int(request.args["job_id"])
    lines = ["##[group]Run install", "Installed 200 packages", "##[group]Run the tests"]
    lines += [*request.repo.runs[number]["log"].splitlines(), "##[error]Process completed with exit code 1."]
    stamp = request.hub.now().replace("Z", ".1234567Z")
    request.hub.storage[f"/logs/{number}"] = "".join(f"{stamp} {line}\r\n" for line in lines).encode(
        "utf-8-sig"
    )
    return Reply(302, b"", {"Location": f"{request.hub.url}/logs/{number}"})


@route("GET", REPO + "/code-scanning/alerts", "security-events")
def list_alerts(request):
    def shape(alert):
        rule, path, line = alert
        return {
            **dict.fromkeys(("url", "html_url", "instances_url"), request.hub.url),
            **dict.fromkeys(("dismissed_by", "dismissed_at", "dismissed_reason")),
            **{"number": 1, "created_at": request.hub.now(), "state": "open", "tool": {"name": "CodeQL"}},
            "rule": {"id": rule, "severity": "error", "description": "It can fail."},
            "most_recent_instance": {
                "location": {"path": path, "start_line": line},
                "message": {"text": "Here."},
            },
        }

    return request.page(request.repo.alerts, shape)
