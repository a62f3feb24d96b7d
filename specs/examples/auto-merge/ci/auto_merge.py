"""Turn on the forge's auto-merge for the pull request that a lockstep run has just fixed.

It acts only if the proof is strong, and the pull request is still at the commit that was proven. It works on
GitHub, Forgejo and Gitea, and needs only Python's standard library.
"""

import json
import os
import sys
import time
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

METHOD = "squash"  # or "merge" or "rebase"; the repository's settings must allow it
PAUSES = (1, 2, 4, 8, 15, 30)  # seconds between tries

GITHUB_MUTATION = """
mutation($id: ID!, $commit: GitObjectID!, $method: PullRequestMergeMethod!) {
  enablePullRequestAutoMerge(input: {pullRequestId: $id, expectedHeadOid: $commit, mergeMethod: $method}) {
    clientMutationId
  }
}
"""


def call(url: str, body: object = None) -> dict:
    """GET `url`, or POST `body` to it, and return the reply's JSON."""
    token = os.environ.get("MERGE_TOKEN") or os.environ["GITHUB_TOKEN"]
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(url, data, headers), timeout=60) as reply:
        return json.loads(reply.read() or "{}")


def enable_on_github(api: str, pull: dict, commit: str) -> None:
    variables = {"id": pull["node_id"], "commit": commit, "method": METHOD.upper()}
    # GitHub Enterprise Server has its REST API at /api/v3, and GraphQL at /api/graphql.
    reply = call(f"{api.removesuffix('/v3')}/graphql", {"query": GITHUB_MUTATION, "variables": variables})
    if errors := reply.get("errors"):
        sys.exit(
            f"GitHub refused: {errors[0]['message']}. Allow auto-merge, and require CI in a branch rule."
        )


def enable_on_forgejo(pull_url: str, commit: str) -> None:
    request = {"Do": METHOD, "head_commit_id": commit, "merge_when_checks_succeed": True}
    for pause in (*PAUSES, None):
        try:
            call(f"{pull_url}/merge", request)
            return
        except HTTPError as error:
            reply = error.read().decode(errors="replace")
            if "already scheduled" in reply:  # an earlier try of this job turned it on
                return
            # After a push, the forge refuses until it has looked for conflicts.
            if pause is None or "try again later" not in reply:
                sys.exit(f"The forge did not turn auto-merge on: {error} {reply[:300]!r}")
            time.sleep(pause)


def main() -> None:
    record = json.loads(Path(os.environ["LOCKSTEP_RESULT"]).read_bytes())["record"]
    number, commit = record["pull_request"], record["commit"]
    if record["proof"] != "strong" or not number or not commit:
        print("This run put no strongly proven commit on a pull request.")
        return
    api = os.environ["GITHUB_API_URL"].rstrip("/")
    is_github = not api.endswith("/api/v1")
    if not is_github and not os.environ.get("MERGE_TOKEN"):
        # Gitea lets the job's own token schedule a merge, and then never carries it out.
        sys.exit("Store the token of an account that may merge as the Actions secret MERGE_TOKEN.")
    pull_url = f"{api}/repos/{os.environ['GITHUB_REPOSITORY']}/pulls/{number}"
    pull = call(pull_url)
    if pull["state"] != "open" or pull["head"]["sha"] != commit:
        print(f"#{number} is no longer open at the proven commit {commit}, so it is left alone.")
        return
    if is_github:
        enable_on_github(api, pull, commit)
    else:
        enable_on_forgejo(pull_url, commit)
    print(f"Auto-merge is on for #{number}, at {commit}.")


if __name__ == "__main__":
    try:
        main()
    except URLError as error:
        sys.exit(f"The forge did not turn auto-merge on: {error}")
