"""Routes for reactions, releases, the project's own CI and its scanning alerts."""

from support.fake_github import shapes
from support.fake_github.issues import EITHER
from support.fake_github.routing import REPO, found, invalid, route
from support.http_server import Reply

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


@route("POST", REPO + "/pulls/comments/{comment_id}/reactions", "pull-requests")
def react_on_line(request):
    pulls = (issue.pull for issue in request.repo.issues.values() if issue.pull)
    posts = {post.id: post for pull in pulls for post in pull.comments}
    reaction = found(posts.get(int(request.args["comment_id"]))).id, request.login, request.json["content"]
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


@route("GET", REPO + "/releases/tags/{tag}", "contents")
def release_by_tag(request):
    published = (each for each in request.repo.releases if not each.get("draft"))
    held = next((each for each in published if each["tag_name"] == request.args["tag"]), None)
    return _release(request, found(held))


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
    # GitHub resets a draft's tag unless the request repeats it.
    held |= {"tag_name": "untagged"} | request.json
    return _release(request, held)


def run_of(hub, repo, number):
    """Return a failed run, in the form that both the API and the event use."""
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
        **{key: held[key] for key in ("conclusion", "path") if key in held},
    }


def _wrapped(request, key, items):
    """Return a page of items inside an object, as the Actions API does."""
    reply = request.page(items)
    reply.body = {"total_count": len(items), key: reply.body}
    return reply


@route("GET", REPO + "/actions/runs", "actions")
def list_runs(request):
    hub, repo, query = request.hub, request.repo, request.call.query
    runs = [run_of(hub, repo, number) for number in reversed(repo.runs)]
    if "head_sha" in query:
        runs = [run for run in runs if run["head_sha"] == query["head_sha"]]
    if "status" in query:
        runs = [run for run in runs if query["status"] in (run["status"], run["conclusion"])]
    return _wrapped(request, "workflow_runs", runs)


def _jobs(repo, number):
    """A run's `jobs` are dicts of `name`, `conclusion`, `step` (its conclusion), `log` and `ended`."""
    run = found(repo.runs.get(number))
    plain = {"name": "test", "conclusion": "failure", "step": "failure", "log": run["log"]}
    return {number * 1000 + at: plain | job for at, job in enumerate(run.get("jobs", [{}]))}


@route("GET", REPO + "/actions/runs/{run_id}/jobs", "actions")
def list_jobs(request):
    number, now = int(request.args["run_id"]), request.hub.now()

    def shape(job_id, job):
        done = {"status": "completed", "started_at": now, "completed_at": job.get("ended", now)}
        return {
            **dict.fromkeys(("run_url", "url", "html_url", "check_run_url"), request.hub.url),
            **dict.fromkeys(("runner_id", "runner_name", "runner_group_id", "runner_group_name")),
            **done,
            "id": job_id,
            "run_id": number,
            "node_id": "job",
            "name": job["name"],
            "workflow_name": "CI",
            "labels": [],
            "head_branch": None,
            "head_sha": request.repo.runs[number]["commit"],
            "created_at": now,
            "conclusion": job["conclusion"],
            "steps": [{"name": "Run the tests", "number": 2, "conclusion": job["step"], **done}],
        }

    return _wrapped(request, "jobs", [shape(*each) for each in _jobs(request.repo, number).items()])


@route("GET", REPO + "/actions/jobs/{job_id}/logs", "actions")
def job_log(request):
    job_id = int(request.args["job_id"])
    log = found(found(_jobs(request.repo, job_id // 1000).get(job_id))["log"])
    lines = ["##[group]Run install", "Installed 200 packages", "##[group]Run the tests"]
    lines += [*log.splitlines(), "##[error]Process completed with exit code 1."]
    stamp = request.hub.now().replace("Z", ".1234567Z")
    request.hub.storage[f"/logs/{job_id}"] = "".join(f"{stamp} {line}\r\n" for line in lines).encode(
        "utf-8-sig"
    )
    return Reply(302, b"", {"Location": f"{request.hub.url}/logs/{job_id}"})


def _artifacts(repo, number):
    """A run's `artifacts` are the bytes of their zip files, by name."""
    held = found(repo.runs.get(number)).get("artifacts", {})
    return {number * 1000 + at: item for at, item in enumerate(held.items())}


@route("GET", REPO + "/actions/runs/{run_id}/artifacts", "actions")
def list_artifacts(request):
    artifacts = [
        {
            **dict.fromkeys(("url", "archive_download_url"), request.hub.url),
            **dict.fromkeys(("created_at", "expires_at", "updated_at")),
            "id": artifact_id,
            "node_id": "artifact",
            "name": name,
            "size_in_bytes": len(content),
            "expired": False,
        }
        for artifact_id, (name, content) in _artifacts(request.repo, int(request.args["run_id"])).items()
        if request.call.query.get("name", name) == name
    ]
    return _wrapped(request, "artifacts", artifacts)


@route("GET", REPO + "/actions/artifacts/{artifact_id}/{archive_format}", "actions")
def download_artifact(request):
    artifact_id = int(request.args["artifact_id"])
    _, content = found(_artifacts(request.repo, artifact_id // 1000).get(artifact_id))
    request.hub.storage[f"/artifacts/{artifact_id}"] = content
    return Reply(302, b"", {"Location": f"{request.hub.url}/artifacts/{artifact_id}"})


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
