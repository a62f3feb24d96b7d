"""The fake's state as GitHub's JSON, with every field that the OpenAPI requires."""

import zlib

_USER_LINKS = (
    "avatar events followers following gists organizations received_events repos starred subscriptions"
)
_REPO_LINKS = """archive assignees blobs branches collaborators comments commits compare contents contributors
    deployments downloads events forks git_commits git_refs git_tags git hooks issue_comment issue_events
    issues keys labels languages merges milestones notifications pulls releases ssh stargazers statuses
    subscribers subscription svn tags teams trees"""
_REPO_COUNTS = """forks forks_count network_count open_issues open_issues_count size stargazers_count
    subscribers_count watchers watchers_count"""
_REPO_FLAGS = "disabled has_discussions has_downloads has_pages has_projects has_wiki private"
_EPOCH = "2026-01-01T00:00:00Z"


def _each(names, value):
    return dict.fromkeys(names.split(), value)


def _links(url, names):
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def _node(number, url, html_url):
    return {"id": number, "node_id": f"node{number}", "url": url, "html_url": html_url}


def user(hub, login):
    url = f"{hub.url}/users/{login}"
    return {
        **_node(zlib.crc32(login.encode()), url, f"{hub.url}/{login}"),
        **_links(url, _USER_LINKS),
        "login": login,
        "type": "Bot" if login.endswith("[bot]") or login == "Copilot" else "User",
        "gravatar_id": "",
        "site_admin": False,
    }


def profile(hub, login):
    return {
        **user(hub, login),
        **_each("bio blog company email hireable location name", None),
        **_each("followers following public_gists public_repos", 0),
        **_each("created_at updated_at", _EPOCH),
    }


def repository(hub, repo):
    url, home = f"{hub.url}/repos/{repo.full_name}", f"{hub.url}/{repo.full_name}"
    return {
        **_node(repo.id, url, home),
        **_links(url, _REPO_LINKS),
        **_each(_REPO_COUNTS, 0),
        **_each(_REPO_FLAGS, False),
        **_each("description homepage language license mirror_url", None),
        **_each("created_at pushed_at updated_at", _EPOCH),
        "name": repo.name,
        "full_name": repo.full_name,
        "owner": {**user(hub, repo.owner), "type": "User" if repo.personal else "Organization"},
        "clone_url": f"{home}.git",
        "default_branch": repo.default_branch,
        "archived": repo.archived,
        "fork": repo.fork,
        "has_issues": repo.has_issues,
        "has_pull_requests": repo.has_pull_requests,
    }


def label(hub, repo, name):
    held = repo.labels[name.lower()]
    url = f"{hub.url}/repos/{repo.full_name}/labels/{held['id']}"
    unset = _each("archived_at archived_by", None) | {"description": ""}  # a list of pulls allows no null
    return {**held, **unset, "node_id": f"node{held['id']}", "url": url, "default": False}


def _conversation(hub, repo, item):
    page = f"{hub.url}/{repo.full_name}/{'pull' if item.pull else 'issues'}/{item.number}"
    url = f"{hub.url}/repos/{repo.full_name}/issues/{item.number}"
    return {
        **_node(item.id, url, page),
        **_each("assignee milestone", None),
        "comments_url": f"{url}/comments",
        "number": item.number,
        "state": item.state,
        "title": item.title,
        "body": item.body or None,
        "user": user(hub, item.author),
        "labels": [label(hub, repo, name) for name in item.labels],
        "locked": False,
        "comments": len(item.comments),
        "created_at": item.created,
        "updated_at": item.updated,
        "closed_at": item.updated if item.state == "closed" else None,
        "author_association": "NONE",
    }


def issue(hub, repo, item):
    json = _conversation(hub, repo, item)
    json |= {**_links(json["url"], "events labels"), "repository_url": f"{hub.url}/repos/{repo.full_name}"}
    if item.pull:
        json["pull_request"] = {"url": json["url"], **_links(json["html_url"], "diff patch html")}
    return json


def _auto_merge(hub, pull):
    if pull.auto_merge is None:
        return None
    return {
        "enabled_by": user(hub, "maintainer"),
        "merge_method": pull.auto_merge[0].lower(),
        "commit_title": "",
        "commit_message": "",
    }


def pull(hub, repo, item, whole=True):
    """Return a pull request's JSON. With `whole=False`, omit the fields that GitHub's lists omit."""

    def side(source, ref, sha):
        owned = {"repo": repository(hub, source), "user": user(hub, source.owner)}
        return {"label": f"{source.owner}:{ref}", "ref": ref, "sha": sha, **owned}

    url = f"{hub.url}/repos/{repo.full_name}/pulls/{item.number}"
    related = "comments commits statuses html issue review_comments review_comment self"
    json = {
        **_conversation(hub, repo, item),
        **_links(url, "commits diff issue patch review_comment review_comments statuses"),
        "auto_merge": _auto_merge(hub, item.pull),
        "merge_commit_sha": item.pull.merge_commit,
        "url": url,
        "_links": _each(related, {"href": url}),
        "head": side(item.pull.source, item.pull.branch, item.pull.head),
        "base": side(repo, item.pull.base, item.pull.base_commit),
        "draft": item.pull.draft,
        "requested_reviewers": [user(hub, login) for login in item.pull.reviewers],
        "merged_at": item.pull.merged_at,
    }
    if whole:
        json |= _each("additions changed_files commits deletions review_comments", 0)
        json |= _each("mergeable merged_by", None)
        json |= {"merged": bool(item.pull.merged_at), "mergeable_state": "unknown"}
        json |= {"maintainer_can_modify": False}
    return json


def listed_commit(hub, repo, sha):
    """Return a commit's JSON, as in a pull request's list of commits."""
    shown = repo.git("show", "-s", "--format=%T%n%P%n%an%n%ae%n%aI%n%B", sha).decode()
    tree, parents, name, email, date, message = shown.split("\n", 5)
    url = f"{hub.url}/repos/{repo.full_name}/commits/{sha}"
    person = {"name": name, "email": email, "date": date}
    return {
        "sha": sha,
        "node_id": f"C_{sha}",
        "url": url,
        **_links(url, "html comments"),
        **_each("author committer", None),
        "parents": [{"sha": parent, "url": url} for parent in parents.split()],
        "commit": {
            "url": url,
            **_each("author committer", person),
            "message": message.strip(),
            "comment_count": 0,
            "tree": {"sha": tree, "url": url},
        },
    }


def _post(hub, repo, item, post):
    page = f"{hub.url}/{repo.full_name}/issues/{item.number}#{post.id}"
    return {
        **_node(post.id, page, page),
        **post.extra,
        "user": user(hub, post.author),
        "body": post.body,
        "author_association": "NONE",
    }


def comment(hub, repo, item, post):
    json = _post(hub, repo, item, post)
    return {**json, "issue_url": json["url"], "created_at": post.created, "updated_at": post.updated}


def review(hub, repo, item, post):
    json = _post(hub, repo, item, post)
    json |= {"pull_request_url": json["url"], "_links": _each("html pull_request", {"href": json["url"]})}
    return json if json["state"] == "PENDING" else {**json, "submitted_at": post.created}


def review_comment(hub, repo, item, post):
    json = _post(hub, repo, item, post)
    json |= {
        "pull_request_url": json["url"],
        "_links": _each("self html pull_request", {"href": json["url"]}),
    }
    return {**json, "diff_hunk": "", "created_at": post.created, "updated_at": post.updated}


def label_event(hub, repo, event):
    number, actor, kind, name, at = event
    url = f"{hub.url}/repos/{repo.full_name}/issues/events/{number}"
    return {
        **_each("commit_id commit_url performed_via_github_app", None),
        "id": number,
        "node_id": f"node{number}",
        "url": url,
        "actor": user(hub, actor),
        "event": kind,
        "label": {"name": name, "color": "ededed"},
        "created_at": at,
    }
