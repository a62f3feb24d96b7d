"""Routes for pull requests and their reviews."""

import re

from support.fake_github import shapes
from support.fake_github.issues import checked_text, edit, in_state, new_issue, new_post
from support.fake_github.routing import REPO, Rejected, invalid, route
from support.fake_github.state import AUTOMATIC, Proposal
from support.http_server import Reply

PULL = REPO + "/pulls/{pull_number}"
_CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d+)", re.IGNORECASE)
_STATES = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}


def _diff(request, *paths):
    pull = request.issue.pull
    return request.repo.git("diff", f"{pull.base_commit}...{pull.head}", "--", *paths)


def _has_line(request, path, line):
    hunks = re.findall(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", _diff(request, path) or b"", re.MULTILINE)
    return any(int(start) <= line < int(start) + int(length or 1) for start, length in hunks)


@route("GET", REPO + "/pulls", "pull-requests")
def list_pulls(request):
    head = request.call.query.get("head", "")
    pulls = [
        issue
        for issue in in_state(request, request.repo.issues.values())
        # GitHub ignores a `head` that names no owner.
        if issue.pull and (":" not in head or head == f"{issue.pull.source.owner}:{issue.pull.branch}")
    ]
    return request.page(pulls, lambda issue: shapes.pull(request.hub, request.repo, issue, whole=False))


@route("POST", REPO + "/pulls", "pull-requests")
def create_pull(request):
    repo, fields = request.repo, request.json
    may_open = repo.actions_may_open_pulls and repo.settings.get("organization-may-open-pulls", True)
    if request.login == AUTOMATIC and not may_open:
        raise Rejected(403, "GitHub Actions is not permitted to create or approve pull requests.")
    owner, _, branch = fields["head"].rpartition(":")
    source = request.hub.repo_named(f"{owner}/{repo.name}") if owner else repo
    pull = Proposal(source, branch, fields["base"], fields.get("draft", False))
    head = source and source.resolve(f"refs/heads/{branch}")
    if not head or not repo.resolve(f"refs/heads/{pull.base}"):
        raise invalid("PullRequest", "head or base is invalid")
    if repo.git("merge-base", "--is-ancestor", head, f"refs/heads/{pull.base}") is not None:
        raise invalid("PullRequest", f"No commits between {pull.base} and {branch}")
    if pull.draft and not repo.has_drafts:
        raise invalid("PullRequest", "Draft pull requests are not supported in this repository.")
    others = (issue.pull for issue in repo.issues.values() if issue.pull and issue.state == "open")
    if any((other.source, other.branch, other.base) == (source, branch, pull.base) for other in others):
        raise invalid("PullRequest", f"A pull request already exists for {source.owner}:{branch}.")
    issue = new_issue(request, pull)
    repo.follow_branches()
    return Reply(201, shapes.pull(request.hub, repo, issue))


@route("GET", PULL, "pull-requests|contents")
def get_pull(request):
    if request.call.headers.get("accept", "").endswith("diff"):
        if (diff := _diff(request)).count(b"\n") > 20_000:
            raise Rejected(406, "Sorry, the diff exceeded the maximum number of lines (20000)")
        return Reply(200, diff, {"Content-Type": "text/plain; charset=utf-8"})
    return shapes.pull(request.hub, request.repo, request.issue)


@route("PATCH", PULL, "pull-requests")
def edit_pull(request):
    issue = edit(request)
    issue.pull.base = request.json.get("base", issue.pull.base)
    return shapes.pull(request.hub, request.repo, issue)


def _commits(repo, pull, *flags):
    """Return the pull request's commits, oldest first."""
    return repo.git("rev-list", "--reverse", *flags, pull.head, "--not", pull.base_commit).decode().split()


def _rebased(repo, pull, index):
    """Copy each commit onto the base, with its author and message, and return the last copy."""
    tip = pull.base_commit
    for commit in _commits(repo, pull, "--no-merges"):
        repo.git("read-tree", "-i", "-m", "--aggressive", f"{commit}^", tip, commit, env=index)
        tree = repo.git("write-tree", env=index).strip()
        *author, message = (
            repo.git("show", "-s", "--format=%an%n%ae%n%aI%n%B", commit).decode().split("\n", 3)
        )
        env = dict(zip(("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"), author, strict=True))
        tip = repo.git("commit-tree", tree, "-p", tip, "-m", message.strip(), env=env).decode().strip()
    return tip.encode()


@route("GET", PULL + "/commits", "pull-requests")
def list_commits(request):
    commits = _commits(request.repo, request.issue.pull)[:250]
    return request.page(commits, lambda commit: shapes.listed_commit(request.hub, request.repo, commit))


@route("PUT", PULL + "/merge", "contents", role="write")
def merge(request):
    """Merge whole files, so that any two edits of the same file conflict."""
    repo, issue, pull = request.repo, request.issue, request.issue.pull
    index = {"GIT_INDEX_FILE": str(repo.folder / f"index-{next(request.hub.ids)}")}
    ancestor = repo.git("merge-base", pull.base_commit, pull.head).strip()
    repo.git("read-tree", "-i", "-m", "--aggressive", ancestor, pull.base_commit, pull.head, env=index)
    tree = repo.git("write-tree", env=index)
    if tree is None or pull.draft or issue.state != "open":
        raise Rejected(405, "Pull Request is not mergeable")
    method = request.json.get("merge_method", "merge")
    if method == "rebase":
        commit = _rebased(repo, pull, index)
    else:
        parents = ("-p", pull.base_commit, *(("-p", pull.head) if method == "merge" else ()))
        commit = repo.git("commit-tree", tree.strip(), *parents, "-m", issue.title)
    repo.git("update-ref", f"refs/heads/{pull.base}", commit.strip())
    pull.merged_at, pull.merge_commit = request.hub.now(), commit.decode().strip()
    closes = _CLOSES.findall(issue.body or "") if pull.base == repo.default_branch else ()
    for closed in filter(None, (issue, *(repo.issues.get(int(number)) for number in closes))):
        closed.state, closed.updated = "closed", pull.merged_at
    repo.follow_branches()
    return {"sha": commit.decode().strip(), "merged": True, "message": "Pull Request successfully merged"}


@route("POST", PULL + "/requested_reviewers", "pull-requests")
def request_reviewers(request):
    if not all(request.repo.has_role(login, "triage") for login in request.json["reviewers"]):
        raise Rejected(422, "Reviews may only be requested from collaborators.")
    if request.json["team_reviewers"] and request.login == "github-actions[bot]":
        raise Rejected(422, "Could not resolve to a node with the global id of the team.")
    request.issue.pull.reviewers += [*request.json["reviewers"], *request.json["team_reviewers"]]
    return Reply(201, shapes.pull(request.hub, request.repo, request.issue, whole=False))


@route("GET", PULL + "/reviews", "pull-requests")
def list_reviews(request):
    issue = request.issue
    seen = [
        post
        for post in issue.pull.reviews
        if post.extra["state"] != "PENDING" or post.author == request.login
    ]
    return request.page(seen, lambda post: shapes.review(request.hub, request.repo, issue, post))


@route("POST", PULL + "/reviews", "pull-requests")
def create_review(request):
    pull, fields = request.issue.pull, checked_text(request)
    comments = fields.get("comments", ())
    if not all(_has_line(request, each["path"], each["line"]) for each in comments):
        raise Rejected(422, "Unprocessable Entity", ["Line could not be resolved"])
    commit = fields.get("commit_id", pull.head)
    state = _STATES.get(fields.get("event"), "PENDING")
    review = new_post(request, fields.get("body", ""), state=state, commit_id=commit)
    pull.reviews.append(review)
    on = {"pull_request_review_id": review.id, "commit_id": commit, "original_commit_id": commit}
    for each in comments:
        pull.comments.append(new_post(request, each["body"], path=each["path"], line=each["line"], **on))
    return shapes.review(request.hub, request.repo, request.issue, review)


@route("GET", PULL + "/comments", "pull-requests")
def list_review_comments(request):
    hub, repo, issue = request.hub, request.repo, request.issue
    return request.page(issue.pull.comments, lambda post: shapes.review_comment(hub, repo, issue, post))
