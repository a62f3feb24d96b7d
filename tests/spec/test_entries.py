"""The keys of a strategy's entry in the spec, and the plan that they produce."""

import msgspec
import pytest
from ruamel.yaml import YAML

from lockstep import build
from lockstep_runtime.plan import Identity, McpServer, Model, Price, Skill, Triggers
from lockstep_runtime.rules.paths import matches, path_problem
from support.specs import FIX, TOP, assert_one, assert_refused, plan_of, resolved

READING = ("read_file", "list_files", "search")
EDITING = ("write_file", "edit_file", "delete_file")
SHA = "a" * 40
SKILL = "---\nname: style\ndescription: >\n  How we\n  write.\n---\nBe plain.\n"


def own(stage="", on="{label: go}", outputs="[comment]", more="", top=TOP):
    return (
        f"{top}strategies:\n  own:\n    on: {on}\n    outputs: {outputs}\n"
        f"    stages: [{{prompt: p, {stage}}}]\n    {more}\n"
    )


def test_an_empty_entry_uses_the_built_in_strategy_unchanged():
    resolution = resolved(FIX)
    plan = resolution.plans["fix"]
    assert resolution.diagnostics == ()
    assert (plan.source, plan.on, plan.outputs) == (
        "fix",
        Triggers(label="ai-generated"),
        ("pull-request", "ticket", "comment"),
    )
    stages = [(stage.name, stage.write, stage.until) for stage in plan.stages]
    assert stages == [("reproduce", "tests", "tests-fail"), ("fix", "code", "tests-pass")]
    assert plan.stages[0].tools == (
        *READING,
        *EDITING,
        "restore_file",
        "run",
        "run_tests",
        "ask_person",
        "conclude",
        "file_ticket",
    )
    assert (plan.jobs.runs_on, plan.sandbox.network) == (("ubuntu-24.04",), "loopback")
    assert plan_of(FIX.replace("github", "forgejo")).jobs.runs_on == ("docker",)


def test_an_entry_overrides_triggers_and_limits_key_by_key():
    plan = plan_of(
        FIX + "    on: {schedule: '17 3 * * mon,fri', manual: }\n    limits: {turns: 7}\n    test: own\n"
    )
    assert plan.on == Triggers(label="ai-generated", schedule=("17 3 * * MON,FRI",), manual=True)
    assert (plan.limits.turns, plan.limits.budget_usd, plan.project.test) == (7, 5, "own")


@pytest.mark.parametrize(
    ("inherited", "on", "triggers"),
    [
        ("{label: a, manual: true}", "{label: b}", Triggers(label="b", manual=True)),
        (
            "{label: a, schedule: 0 3 * * *}",
            "{label: false, schedule: False, manual: }",
            Triggers(manual=True),
        ),
        ("{label: a}", "manual", Triggers(manual=True)),
        ("{issue: true, pull-request: true}", "{label: b}", Triggers(label="b")),
        ("pull-request", "{label: b}", Triggers(label="b")),
    ],
)
def test_an_entry_inherits_overrides_or_switches_off_triggers(inherited, on, triggers):
    files = {"s.yml": f"on: {inherited}\nstages: [{{prompt: p}}]\noutputs: []\n"}
    assert plan_of(FIX + f"    use: s.yml\n    on: {on}\n", files).on == triggers


@pytest.mark.parametrize("use", ["./s/docs", "s/docs/", "s/docs/strategy.yml"])
def test_use_names_a_file_or_its_folder(use):
    files = {
        "s/docs/strategy.yml": "on: manual\noutputs: pull-request\n"
        "stages: [{prompt: p, write: [./docs/, '*.md']}]\n"
    }
    plan = plan_of(f"forge: github\nstrategies:\n  docs: {{use: {use}}}\n", files)
    assert (plan.source, plan.stages[0].write) == ("./s/docs", ("/docs/", "*.md"))
    assert "protected" in path_problem(plan, "s/docs/strategy.yml")


@pytest.mark.parametrize(
    ("spec", "tools"),
    [
        (own(), (*READING, "run", "run_tests", "ask_person")),
        (own(top="forge: github\n"), (*READING, "run", "ask_person")),
        (own(on="{schedule: 0 0 * * *}", outputs="[]"), (*READING, "run", "run_tests")),
        (own(on="issue", outputs="[labels]", more="labels: [bug]"), (*READING, "add_labels")),
        (
            own(on="[pull-request, manual]", outputs="[review]"),
            (*READING, "read_context", "ask_person", "review_comment"),
        ),
        (own(more="deny-tools: [run, search]"), ("read_file", "list_files", "run_tests", "ask_person")),
        (own("tools: [search, read_file]"), ("read_file", "search")),
        (own("tools: []"), ()),
    ],
)
def test_a_stage_is_offered_only_the_tools_that_it_can_use(spec, tools):
    assert plan_of(spec).stages[0].tools == tools


def test_a_denied_tool_that_was_asked_for_gets_a_note():
    spec = own("tools: [search, ‸run]", top=TOP + "deny-tools: [run]\n")
    resolution = resolved(spec)
    assert_one(resolution.diagnostics, spec, "lockstep.yml denies it")
    assert resolution.plans["own"].stages[0].tools == ("search",)


@pytest.mark.parametrize("on", ["issue", "pull-request", "{label: go, issue: true}"])
@pytest.mark.parametrize(
    "asks",
    [
        {"stage": "tools: [‸run]"},
        {"stage": "tools: [‸run_tests]"},
        {"stage": "‸checks: [lint]"},
        {"stage": "until: ‸tests-pass"},
        {"outputs": "[‸pull-request]"},
        {"more": "mcp: {‸docs: {command: c, tools: [find]}}"},
    ],
    ids=str,
)
def test_a_strangers_trigger_runs_nothing_and_proposes_nothing(on, asks):
    assert_refused(own(on=on, **asks), "anyone can open")


def test_a_run_without_commands_gets_no_setup_secret():
    top = TOP + "setup: make\nsetup-secrets: [npm_token]\n"
    assert plan_of(own(top=top)).project.setup_secrets == ("NPM_TOKEN",)
    project = plan_of(own(on="issue", top=top)).project
    assert (project.setup, project.setup_secrets) == (None, ())


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (TOP + "strategies:\n  ‸fixx:\n", "did you mean `fix`?"),
        (TOP + "strategies:\n  ‸check: {use: fix}\n", "belongs to the workflow"),
        (TOP + "strategies:\n  ‸ledger: {use: fix}\n", "belongs to the branch"),
        (TOP + "strategies:\n  ‸../up: {use: fix}\n", "lower-case letters"),
        (TOP + "strategies:\n  ‸Fix: {use: fix}\n", "lower-case letters"),
        (TOP + "strategies:\n  a: {use: ‸./gone}\n", "no strategy at `gone/strategy.yml`"),
        (FIX + "  other: {use: fix, on: {label: ‸AI-generated}}\n", "starts both `fix` and `other`"),
        (FIX + "    on: {label: ‸ai-attempt-2}\n", "reserves the label"),
        (FIX + "    on: {label: ‸'${{ x }}'}\n", "never evaluated"),
        (FIX + "    ‸on: {label: false}\n", "nothing starts `fix`"),
        (FIX + "    on: {‸pull_request: }\n", "did you mean `pull-request`?"),
        (FIX + "    on: {schedule: ‸daily}\n", "not a cron schedule"),
        (FIX + "    on: {schedule: ‸0 24 * * *}\n", "`24` is not"),
        (FIX + "    on: {schedule: ‸0 5-2 * * *}\n", "`5-2` is not"),
        ("forge: github\nstrategies:\n  ‸fix:\n", "add `test: COMMAND`"),
        (FIX + "dir: ‸../other\n", "outside the repository"),
        (FIX + "env: {TOKEN: ‸'${{ secrets.T }}'}\n", "`setup-secrets`"),
        (FIX + "sandbox: {read: [‸~/]}\n", "could show the job's secrets"),
        (FIX + "sandbox: {read: [‸//proc/1]}\n", "could show the job's secrets"),
        (FIX + "runs-on: ‸${{ vars.RUNNER }}\n", "no expression"),
        (own("write: ‸test"), "did you mean `tests`?"),
        (own("write: ‸source, until: tests-fail"), "may write no test"),
        (own("write: any, until: score-improves").replace("own", "‸own"), "add `score: COMMAND`"),
        (own("tools: [‸write_file]"), "give it `write`"),
        (own("tools: [‸file_ticket]"), "add `ticket` to `outputs`"),
        (own("tools: [‸docs__find]"), "no server under `mcp`"),
        (own("tools: [‸ask_person]", on="{schedule: 0 0 * * *}", outputs="[]"), "nothing could resume"),
        (own("name: a}, {prompt: q, name: ‸a"), "two stages are named"),
        (own(outputs="[‸labels]"), "no labels to choose from"),
        (own(outputs="[labels]", more="labels: [bug, ‸go]"), "only a person may"),
        (FIX + "model: ‸claude-sonet-5-6\n", "did you mean `claude-sonnet-5-6`?"),
        (FIX + "fallback: [‸llama]\n", "has no price"),
        (FIX + "‸provider: {kind: compatible}\n", "needs `url`"),
        (FIX + "provider: {‸url: 'https://gateway.invalid'}\n", "set `kind: compatible`"),
        (FIX + "provider: {kind: compatible, url: ‸'https://u:p@gateway.invalid'}\n", "no user or password"),
        (FIX + "provider: {federation-rule: r, organization: o, secret: ‸K}\n", "keep one"),
        (FIX + "‸identity: {app-id: 1}\n", "give `app-id` and `key-secret`"),
        (
            FIX.replace("github", "forgejo") + "‸identity: {app-id: 1, key-secret: K}\n",
            "only GitHub has Apps",
        ),
        (FIX + "before: [{uses: ‸actions/setup-node@v4}]\n", "not pinned"),
        (FIX + "before: [{uses: ‸./.github/actions/mine}]\n", "not pinned"),
        (FIX + f"before: [‸{{uses: a/b@{SHA}, run: c}}]\n", "exactly one"),
        (FIX + "before: [{run: a, ‸if: always()}]\n", "every step runs"),
        (FIX + f"before: [{{uses: ‸actions/cache@{SHA}}}]\n", "saves a cache"),
        (FIX + f"before: [{{uses: actions/setup-node@{SHA}, with: {{cache: ‸npm}}}}]\n", "saves a cache"),
        (FIX + "setup-secrets: [‸anthropic_api_key]\n", "is the model key"),
        (FIX + "setup-secrets: [‸GITHUB_TOKEN]\n", "the forge reserves"),
        (FIX + "setup-secrets: [‸ANTHROPIC_BASE_URL]\n", "how the job runs"),
        (FIX + "identity: {token-secret: BOT}\nsetup-secrets: [‸BOT]\n", "the write job's credential"),
        (FIX + "identity: {token-secret: BOT}\nprovider: {secret: ‸BOT}\n", "the write job's credential"),
        (
            FIX + "    setup-secrets: [‸KEY]\n  b: {use: fix, on: manual, provider: {secret: KEY}}\n",
            "is the model key",
        ),
    ],
)
def test_an_entry_that_cannot_work_is_refused(spec, words):
    assert_refused(spec, words)


@pytest.mark.parametrize(
    "template",
    [
        "before: [{run: ‸%s}]",
        "container: {image: i, env: {A: ‸%s}}",
        "services: {db: {image: i, options: ‸%s}}",
    ],
)
@pytest.mark.parametrize(
    "expression",
    [
        "secrets.ANTHROPIC_API_KEY",
        "secrets.anthropic_api_key",
        "SECRETS.ANTHROPIC_API_KEY",
        "secrets['ANTHROPIC_API_KEY']",
        "toJSON(secrets)",
        "secrets.A || secrets.ANTHROPIC_API_KEY",
        "github.event.issue.title",
    ],
)
def test_no_expression_reaches_the_model_key(template, expression):
    assert_refused(FIX + template % f'"${{{{ vars.A }}}} ${{{{ {expression} }}}}"', "the model key")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (own("write: ‸any"), "the change is dropped"),
        (own(outputs="[pull-request]").replace("own", "‸own"), "never a pull request"),
        (own("write: ‸any, tools: [search]", outputs="[pull-request]"), "no tool that can"),
        (own(more="‸labels: [bug]"), "no run can apply"),
    ],
)
def test_a_likely_mistake_gets_a_warning(spec, words):
    found = resolved(spec).diagnostics
    assert_one(found, spec, words)
    assert found[0].severity == "warning"


@pytest.mark.parametrize(
    "key",
    [
        "setup: x",
        "test: x",
        "setup-secrets: [A]",
        "provider: bedrock",
        "sandbox: {read: [/a]}",
        "before: []",
        "models: []",
    ],
)
def test_a_strategy_file_cannot_set_project_job_or_policy_keys(key):
    files = {"s.yml": f"on: manual\nstages: [{{prompt: p}}]\noutputs: []\n‸{key}\n"}
    assert_refused(TOP + "strategies: {s: {use: s.yml}}\n", "lockstep.yml", files)


def test_a_named_secret_reaches_the_workflow_as_an_expression():
    spec = FIX + "services: {db: {image: db, env: {PASSWORD: '${{ secrets.DB }}'}}}\n"
    workflow = YAML(typ="safe").load(build.files_of(resolved(spec))[".github/workflows/lockstep-fix.yml"])
    assert workflow["jobs"]["work"]["services"]["db"]["env"] == {"PASSWORD": "${{ secrets.DB }}"}


def test_project_sandbox_and_job_settings_reach_the_plan():
    plan = plan_of(
        FIX
        + f"""\
setup: npm ci
dir: ./web/
test-files: [spec/]
reports: ./out/*.xml
score: ./size
score-goal: lower
sandbox: {{network: host, read: [~/.m2/]}}
runs-on: [self-hosted, big]
write-runs-on: small
container: node:22
services:
  db: {{image: postgres, ports: [5432:5432], env: {{PASSWORD: "${{{{ secrets.DB }}}}"}}}}
before:
  - with: {{node-version: 22.10}}
    uses: actions/setup-node@{SHA}
identity: {{app-id: Iv1.abc, key-secret: APP_KEY}}
"""
    )
    assert msgspec.structs.astuple(plan.project) == (
        *("npm ci", "pytest", "./size", "lower", "web"),
        *({}, ("spec/",), ("out/*.xml",), (), None, "", (), (), ()),
    )
    assert (plan.sandbox.network, plan.sandbox.read) == ("host", ("~/.m2",))
    assert msgspec.structs.astuple(plan.jobs) == (
        ("self-hosted", "big"),
        ("small",),
        {"image": "node:22"},
        {"db": {"image": "postgres", "env": {"PASSWORD": "${{ secrets.DB }}"}, "ports": ["5432:5432"]}},
        (
            {
                "uses": f"actions/setup-node@{SHA}",
                "with": {"node-version": "22.10", "package-manager-cache": "false"},
            },
        ),
        Identity(app_id="Iv1.abc", key_secret="APP_KEY"),
        None,
        False,
        {},
    )


@pytest.mark.parametrize(
    ("provider", "secret", "id_token"),
    [
        ("anthropic", "ANTHROPIC_API_KEY", False),
        ("{secret: team_key}", "TEAM_KEY", False),
        ("{federation-rule: r, organization: o, service-account: s}", None, True),
        ("{kind: bedrock, region: us-east-1, role: 'arn:aws:iam::1:role/r'}", None, True),
        ("{kind: vertex, region: global, project: p, identity-provider: projects/1/providers/g}", None, True),
        ("{kind: compatible, url: 'http://127.0.0.1:8080'}", None, False),
        ("{kind: compatible, url: 'https://gateway.invalid/v1', secret: GATEWAY}", "GATEWAY", False),
    ],
)
def test_a_provider_decides_the_secret_and_the_identity_token(provider, secret, id_token):
    resolved_provider = plan_of(FIX + f"provider: {provider}\n").provider
    assert (resolved_provider.secret, resolved_provider.needs_id_token) == (secret, id_token)


def test_every_model_that_a_run_could_call_is_priced():
    prices = "provider: {prices: {tiny: {input: 1, output: 2, context-tokens: 8000}}}\n"
    plan = plan_of(own("model: tiny", more="fallback: [claude-haiku-5-5]") + prices)
    assert list(plan.models) == ["claude-haiku-5-5", "claude-sonnet-5-6", "tiny"]
    assert plan.models["tiny"] == Model(Price(1, 2, 1, 1.25), context_tokens=8000, output_tokens=2000)
    assert (plan.models["claude-haiku-5-5"].long_after, plan.fallback) == (100_000, ("claude-haiku-5-5",))


def test_a_known_model_cannot_be_made_cheaper():
    plan = plan_of(FIX + "provider: {prices: {claude-sonnet-5-6: {input: 0, output: 11}}}\n")
    assert plan.models[plan.model].price == Price(2, 11, 0.1, 2.5)


def test_a_cloud_model_id_for_a_known_model_cannot_be_made_cheaper():
    name = "us.anthropic.claude-sonnet-5-6"
    assert_refused(FIX + f"model: ‸{name}\n", "has no price")
    plan = plan_of(FIX + f"model: {name}\nprovider: {{prices: {{{name}: {{input: 2.2, output: 0}}}}}}\n")
    assert plan.models[name].price == Price(2.2, 10, 0.11, 2.75)


def test_a_repository_cannot_undercut_its_policys_price():
    prices = "provider: {prices: {tiny: {input: %d, output: %d}}}"
    files = {"p.yml": f"name: acme\ndefaults: {{{prices % (4, 8)}}}\n"}
    plan = plan_of(FIX + f"policy: p.yml\nmodel: tiny\n{prices % (0, 9)}\n", files)
    assert plan.models["tiny"].price == Price(4, 9, 4, 5)


def test_mcp_tools_are_offered_by_name():
    servers = (
        "mcp: {docs: {command: serve, tools: [find, drop], env: {A: b}}, db: {command: c, tools: query}}"
    )
    plan = plan_of(own(more=servers, top=TOP + "deny-tools: [docs__drop, db__query]\n"))
    assert plan.mcp == (McpServer("docs", "serve", ("find",), {"A": "b"}),)
    assert [tool for tool in plan.stages[0].tools if "__" in tool] == ["docs__find"]


def test_a_skill_is_pinned_in_the_plan_and_protected():
    files = {
        "s/strategy.yml": "on: manual\nskills: [k]\nstages: [{prompt: p}]\noutputs: []\n",
        "s/k/SKILL.md": "\ufeff" + SKILL.replace("\n", "\r\n"),
        "s/k/more/a.md": "More.",
        "s/k/.DS_Store": b"\xff",
        "s/k/logo.png": b"\x89PNG",
    }
    resolution = resolved(FIX + "  s: {use: ./s, skills: [s/k/SKILL.md]}\n", files)
    plan = resolution.plans["s"]
    assert plan.skills == (Skill("style", "How we write.", {"SKILL.md": SKILL, "more/a.md": "More."}),)
    assert "read_skill" in plan.stages[0].tools
    assert ["logo.png is left out" in found.cause for found in resolution.diagnostics] == [True]
    assert "protected" in path_problem(resolution.plans["fix"], "s/k/new.md")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"k/README.md": ""}, "holds no SKILL.md"),
        ({"k/SKILL.md": "Be plain."}, "no readable description"),
        ({"k/SKILL.md": SKILL} | {f"k/{n}.md": "" for n in range(100)}, "at most 100 files"),
    ],
)
def test_an_unusable_skill_is_refused(files, words):
    assert_refused(FIX + "skills: [‸k]\n", words, files)


def test_an_input_with_glob_characters_in_its_name_is_protected():
    plan = plan_of(FIX + "policy: 'rules/[ci].yml'\n", {"rules/[ci].yml": "name: acme\n"})
    assert "protected" in path_problem(plan, "rules/[ci].yml")
    assert path_problem(plan, "rules/c.yml") is None


def test_the_default_test_files_cover_the_usual_layouts():
    globs = plan_of(FIX).project.test_files
    tests = "tests/a.py pkg/test_a.py a_test.py src/a.test.ts a.spec.js src/__tests__/a.js pkg/a_test.go"
    tests += (
        " pkg/testdata/x tests/it.rs src/a/tests.rs app/src/test/java/ATest.java src/integrationTest/A.kt"
    )
    sources = "src/a.py testing.py contest/a.js api.spec.yaml src/lib.rs src/main/java/Latest.java pkg/a.go"
    assert [path for path in (tests + " " + sources).split() if matches(globs, path)] == tests.split()
