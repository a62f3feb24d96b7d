"""Reviews of large or updated pull requests, the formatting of reports, and runs with no output."""

import base64

import httpx2
import pytest
from markdown_it import MarkdownIt

from lockstep_runtime.write import sanitize
from support.bug import answer, call
from support.everyday import FIX_EDIT, Team, example
from support.specs import TOP, assert_one, assert_refused, resolved

HOME = "https://forge.example/acme/app"
PNG = b"\x89PNG\r\n\x1a\n made up"
NIGHTLY = """nightly:
  on: {schedule: "17 3 * * 1"}
  deny-tools: [run, run_tests]
  stages: [{prompt: Tidy., write: any, change: optional}]
  outputs: [pull-request, comment]
"""


def remark(line, body="Wrong.", path="m.py"):
    return call("review_comment", path=path, line=line, body=body)


def opened(team, number):
    return team.repo.event("maintainer", number, action="opened")


@pytest.mark.slow
@pytest.mark.parametrize("lines", [9_000, 11_000], ids=["long", "refused by the forge"])
def test_code_between_huge_lock_files_is_reviewed(github_repo, lines):
    team, lock = (
        Team(github_repo, "review:"),
        "".join(f"package {n} is at version 1.0\n" for n in range(lines)),
    )
    number = team.pull({"a.lock": lock, "m.py": "x = 1 / 0\n", "z.lock": lock})
    suggestion = remark(1, "Use one.\n\n```suggestion\nx = 1\n```")
    turns = [call("read_context", name="diff", find="package 8000 "), suggestion, answer("One defect.")]
    result = team.run(opened(team, number), turns)
    assert (
        "x = 1 / 0" in result.first_prompt
        and "Left out for their size, and in read_context: a.lock, z.lock" in result.first_prompt
    )
    assert " 8001 +package 8000 " in result.requests[1]["messages"][-1]["content"][0]["content"]
    (comment,) = (each for each in github_repo.forge().review_comments(number) if each.path)
    assert comment.body.endswith("```suggestion\nx = 1\n```")


@pytest.mark.slow
def test_a_review_of_a_second_push_posts_only_new_comments(forge_repo):
    team = Team(forge_repo, "review:")
    number = team.pull({"m.py": "x = 1 / 0\n"})
    team.run(opened(team, number), [remark(1, "It divides by zero."), answer("One.")])
    head = forge_repo.push({"m.py": "y = z\nx = 1 / 0\n"}, "feature")
    while (event := opened(team, number))["pull_request"]["head"]["sha"] != head:
        forge_repo.tick()
    forge_repo.tick()
    result = team.run(
        event,
        [
            remark(1, "No z."),
            remark(2, "This divides by zero!"),
            remark(2, "Nothing reads x."),
            answer("Two."),
        ],
    )
    assert "It divides by zero." in result.first_prompt and "injection" not in str(result.record.findings)
    posted = [each.body for each in forge_repo.forge().review_comments(number) if each.path]
    assert posted == ["It divides by zero.", "No z.", "Nothing reads x."]


@pytest.mark.slow
def test_comments_in_a_resolved_thread_are_left_out(github_repo):
    team = Team(github_repo, "respond:")
    number = team.pull({"m.py": "a\nb\n"})
    github_repo.review(number, "", [("m.py", 1, "Settled."), ("m.py", 2, "Still open.")])
    pull = team.github_state.issues[number].pull
    pull.resolved.add(pull.comments[0].id)
    github_repo.site.hub.max_page = 1
    assert [each.body for each in github_repo.forge().review_comments(number)] == ["Still open."]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("| a | b |\n|:--|--:|\n| #1 | `x\\|y` |", '<td style="text-align:left">#1</td>'),
        ("As in #12.", "As in #12."),
        (f"[the code]({HOME}/blob/main/a.py#L3)", f'<a href="{HOME}/blob/main/a.py#L3">the code</a>'),
        (f"See {HOME}/pull/3.", f'<a href="{HOME}/pull/3">'),
    ],
)
def test_a_report_keeps_its_tables_and_links_to_the_repository(text, kept):
    assert kept in MarkdownIt().enable("table").render(sanitize.prose(text, 1_000, sanitize.Report(HOME)))


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        ("| a |\n|---|\n| @team <img src=x> ![i](https://evil.example/i) |", ("@team", "<img", "<a ")),
        ("| a | b |\n|---|---|\n| `x | <img src=x>` |", ("<img",)),
        ("Closes #1, **fixes** #2, resolves:\n\n> #3, other/repo#4", ("#",)),
        (f"![i]({HOME}/raw/a.png)", ("<img",)),
        (
            f"[a]({HOME}/../../evil) [b]({HOME}.evil.example/) [c]({HOME}/%2e%2e/x) {HOME}@evil.example",
            ("<a ",),
        ),
        (f"[@team]({HOME}) closes [it]({HOME}/issues/1)", ("@team", "closes <a")),
        ("```suggestion\nx\n```", ("suggestion",)),
    ],
)
def test_a_report_cannot_mention_people_close_tickets_or_load_images(text, gone):
    page = MarkdownIt().enable("table").render(sanitize.prose(text, 1_000, sanitize.Report(HOME)))
    assert not [each for each in gone if each in page], page


@pytest.mark.slow
def test_a_screenshot_reaches_the_model_and_an_outside_picture_does_not(forge_repo):
    team, number, site = Team(forge_repo, "triage:"), forge_repo.open_ticket(), forge_repo.site
    if team.is_github:
        path = "/user-attachments/assets/0a1b2c3d-0000-4000-8000-0123456789ab"
        site.hub.storage[path] = PNG
    else:
        url = f"{site.direct_url}/api/v1/repos/{forge_repo.name}/issues/{number}/assets"
        signed = {"Authorization": f"token {site.tokens['reporter']}"}
        path = (
            "/attachments/"
            + httpx2.post(url, headers=signed, files={"attachment": ("a.png", PNG)}).json()["uuid"]
        )
    forge_repo.edit(number, body=f"![shot]({site.web_url}{path}) ![other]({site.web_url}/elsewhere.png)")
    refusal = {"status": 400, "error": {"message": "Could not process image"}}
    result = team.run(forge_repo.event("reporter", number, action="opened"), [refusal, answer("Seen.")])
    first, second = (
        [
            base64.b64decode(b["source"]["data"])
            for b in request["messages"][0]["content"]
            if b["type"] == "image"
        ]
        for request in result.requests
    )
    assert (first, second, result.record.status) == ([PNG], [], "succeeded")
    assert not [each for each in forge_repo.calls if "elsewhere" in each.path]


@pytest.mark.slow
def test_a_scheduled_run_posts_nothing_without_a_change_and_never_proposes_one_twice(github_repo):
    team = Team(github_repo, NIGHTLY)
    assert team.run(team.scheduled(), [answer("")]).ending == ("succeeded", "")
    assert (github_repo.pulls(), github_repo.tickets()) == ([], [])
    first, second = (team.run(team.scheduled(), [FIX_EDIT, answer("Tidy up")]).record for _ in range(2))
    assert (second.status, second.branch, len(github_repo.pulls())) == ("succeeded", first.branch, 1)


@pytest.mark.slow
def test_a_published_release_and_notes_written_by_a_person_are_preserved(github_repo):
    team = Team(
        github_repo,
        example("release-notes"),
    )
    for tag, draft in (("v1", False), ("v2", True)):
        github_repo.api("maintainer", "POST", "/releases", {"tag_name": tag, "body": "Ours.", "draft": draft})
        team.run(team.tagged(tag), [answer("Notes.")])
    published, drafted = (each["body"] for each in team.github_state.releases)
    assert published == "Ours." and drafted.startswith("Ours.\n") and "Notes." in drafted


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("triage: {‸setup: make}", "never runs"),
        ("fix: {stages: [{prompt: A., write: [docs/, ‸.github/workflows/]}]}", "protected by policy"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_a_warning(entry, expected):
    spec = f"{TOP}strategies:\n  {entry}\n"
    assert_one(resolved(spec).diagnostics, spec, expected)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("forge: forgejo\ntest: x\nstrategies:\n  ‸mend:\n", "command: /mend"),
        (
            TOP + "allow-context: [diff]\nstrategies:\n  fix: {context: [diff, ‸thread]}",
            "the context `thread`",
        ),
        (TOP + "allow-outputs: [pull-request, comment]\nstrategies:\n  ‸respond:", "the output `push`"),
        (TOP + "strategies:\n  triage: {context: ‸alerts}", "not public"),
        (TOP + "strategies:\n  review: {outputs: [‸push]}", "anyone can"),
        (TOP + "strategies:\n  fix: {outputs: [pull-request, ‸release-notes]}", "for a tag"),
        (TOP + "strategies:\n  mend: {on: {ci-failed: ‸ci.yml}}", "a file's name"),
        (TOP + "strategies:\n  fix: {on: {‸inputs: [a]}}", "manual: true"),
        (
            TOP + "strategies:\n  respond:\n  fix: {‸on: {command: /lockstep fix}}",
            "too",
        ),
    ],
)
def test_impossible_combinations_of_trigger_context_and_output_do_not_compile(spec, expected):
    assert_refused(spec, expected)


@pytest.mark.parametrize(
    ("rule", "runs"), [("", True), ("network: loopback", False), ("allow-hosts: []", False)]
)
def test_a_rule_about_the_network_holds_for_a_branchs_setup(rule, runs):
    assert resolved(f"{TOP}{rule}\nstrategies:\n  mend:").plans["mend"].sandbox.branch_setup == runs


@pytest.mark.slow
def test_a_remark_on_a_deleted_file_goes_into_the_reviews_body(github_repo):
    team = Team(github_repo, "review:", {"old é.py": "LIMIT = 2\n"})
    number = team.pull({"old é.py": None})
    turns = [remark(1, "bill.py still imports this.", "old é.py"), answer("One defect.")]
    assert "-LIMIT = 2" in team.run(opened(team, number), turns).first_prompt
    (review,) = github_repo.reviews(number)
    assert "old é.py:1" in review["body"] and "bill.py still imports this." in review["body"]
