"""Git over HTTP, by git's own CGI program."""

import re
import subprocess
from urllib.parse import urlsplit

from support.fake_github.routing import found
from support.fake_github.state import GIT_ENV
from support.wire import Reply

_GIT = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)")
_NO_WORKFLOWS = """#!/bin/sh
while read -r old new ref; do
  if [ -n "$(git log --format=%H "$new" --not --all -- .github/workflows 2>/dev/null)" ]; then
    echo 'refusing to allow a token to create or update workflow files without `workflows` permission' >&2
    exit 1
  fi
done
"""


def is_git(call):
    return _GIT.fullmatch(call.path) is not None


def serve(hub, call, token):
    name, action = _GIT.fullmatch(call.path).groups()
    repo = found(hub.repo_named(name))
    pushing = "git-receive-pack" in (action, call.query.get("service"))
    may_push = repo.has_role(token.login, "write") and token.repo in (None, repo) and not repo.archived
    if not token.allows("contents", "write" if pushing else "read") or (pushing and not may_push):
        denied = f"Permission to {name}.git denied to {token.login}.\n"
        return Reply(403, denied.encode(), {"Content-Type": "text/plain"})
    settings = ["uploadpack.allowAnySHA1InWant=true", "uploadpack.allowFilter=true"]
    settings += ["receive.hideRefs=refs/pull", "receive.autogc=false"]
    if pushing and not token.allows("workflows", "write"):
        settings.append(f"core.hooksPath={_hooks(hub)}")
    cgi = {
        "GIT_PROJECT_ROOT": str(repo.folder.parent),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": call.headers.get("git-protocol", ""),
        "PATH_INFO": f"/{repo.folder.name}/{action}",
        "QUERY_STRING": urlsplit(call.target).query,
        "REQUEST_METHOD": call.method,
        "REMOTE_USER": token.login,
        "CONTENT_TYPE": call.headers.get("content-type", ""),
        "CONTENT_LENGTH": str(len(call.body)),
        "HTTP_CONTENT_ENCODING": call.headers.get("content-encoding", ""),
    }
    command = ["git", *(word for setting in settings for word in ("-c", setting)), "http-backend"]
    output = subprocess.run(command, input=call.body, capture_output=True, env=GIT_ENV | cgi).stdout
    if action == "git-receive-pack":
        hub.pushed_to(repo)
    head, _, body = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Reply(int(headers.pop("Status", "200")[:3]), body, headers)


def _hooks(hub):
    hook = hub.folder / "hooks" / "pre-receive"
    with hub.lock:
        if not hook.exists():
            hook.parent.mkdir()
            hook.write_text(_NO_WORKFLOWS)
            hook.chmod(0o755)
    return hook.parent
