"""The spec that `init` drafts from a repository's own CI."""

import json
import re
from pathlib import Path

import pytest

from lockstep.init.detect import draft
from lockstep_runtime.git.repository import Git
from support.ci_files import PYTHON, WORKFLOW, drafted, job, package, workflow
from support.repos import lockstep, make_repo, write_files

GO = {"go.mod": "module app\n", "app_test.go": ""}
RUST = {"Cargo.toml": "[package]\n", "src/lib.rs": ""}
POSTGRES = {"image": "postgres:16", "env": {"POSTGRES_PASSWORD": "app"}, "ports": ["5433:5432"]}


def test_a_jobs_variables_services_versions_tests_and_checks_are_in_the_spec(tmp_path):
    test = job(
        {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.python }}"}},
        "sudo apt-get update && sudo apt-get install -y libpq-dev",
        "python -m pip install --upgrade pip\npip install -r requirements.txt coveralls",
        'echo "MODE=test" >> "$GITHUB_ENV"',
        "python manage.py migrate",
        "coverage run --source app manage.py test\ncoverage report",
        strategy={"matrix": {"python": ["3.8", "3.9"]}},
        services={"db": POSTGRES, "cache": {"image": "redis:7-alpine"}},
        env={"DATABASE_URL": "postgres://db:app@db:${{ job.services.db.ports[5432] }}/db", "FORCE_COLOR": 1},
    )
    lint = job("pip install ruff==0.9.1", "ruff check --fix .\nruff format --check .", name="lint")
    found = drafted(tmp_path, PYTHON, test, lint)
    python, packages = found.spec.pop("before")
    assert python["with"] == {"python-version": "3.9"}
    assert packages == {"run": "sudo apt-get update && sudo apt-get install -y libpq-dev"}
    assert found.spec == {
        "forge": "github",
        "setup": "pip install -r requirements.txt\npip install ruff==0.9.1\n",
        "build": "python manage.py migrate",
        "test": "python manage.py test",
        "format": "ruff format .",
        "checks": ["ruff check .", "ruff format --check ."],
        "env": {"MODE": "test", "DATABASE_URL": "postgres://db:app@localhost:5433/db"},
        "services": {
            "db": {"use": "postgres", "port": "5433", "env": {"POSTGRES_PASSWORD": "app"}},
            "cache": {"use": "redis", "port": "6379"},
        },
        "strategies": {"fix": {"use": "fix"}},
    }
    assert "Left out (reports coverage): `coverage report` in ci.yml:test." in found.notes


def test_a_backend_and_a_frontend_become_projects_with_no_ci(tmp_path):
    files = {f"backend/{name}": "" for name in PYTHON} | package("frontend/", test="vitest run")
    projects = drafted(tmp_path, files | package("examples/demo/", test="jest")).spec["projects"]
    assert {name: (each["dir"], each["test"]) for name, each in projects.items()} == {
        "backend": ("backend", "python -m pytest"),
        "frontend": ("frontend", "npm test"),
    }


def test_composite_actions_reusable_workflows_and_default_folders_are_followed(tmp_path):
    action = {
        "inputs": {"linter": {"default": "flake8"}},
        "runs": {"using": "composite", "steps": [{"run": "${{ inputs.linter }} api", "shell": "bash"}]},
    }
    called = job("npm ci", "npm run unit", defaults={"run": {"working-directory": "${{ inputs.folder }}"}})
    files = {
        **{f"api/{name}": "" for name in PYTHON},
        **package("web/", unit="jest"),
        ".github/actions/lint/action.yml": json.dumps(action),
        ".github/workflows/node.yml": workflow(called, on="workflow_call"),
        ".github/workflows/web.yml": workflow(
            "web: {uses: ./.github/workflows/node.yml, with: {folder: web}}",
            on="{pull_request: {paths: ['web/**', 'shared/**.json']}}",
        ),
    }
    api = job({"run": "pytest -q", "working-directory": "./api/"}, {"uses": "./.github/actions/lint"})
    projects = drafted(tmp_path, files, api).spec["projects"]
    assert (projects["api"]["test"], projects["api"]["checks"]) == ("pytest -q", ["(cd .. && flake8 api)"])
    assert (projects["web"]["test"], projects["web"]["watch"]) == ("npm run unit", ["shared/**/*.json"])


def test_watch_keeps_every_path_that_would_start_the_projects_workflow(tmp_path):
    paths = ["api/**", "shared/workflows/**", ".github/workflows/api.yml"]
    api = job({"run": "pytest", "working-directory": "api"})
    files = {
        **{f"api/{name}": "" for name in PYTHON},
        **package("api/widget/", test="jest"),
        ".github/workflows/api.yml": workflow(api, on=json.dumps({"pull_request": {"paths": paths}})),
    }
    widget = job({"run": "npm test", "working-directory": "api/widget"})
    assert drafted(tmp_path, files, widget).spec["projects"]["api"]["watch"] == paths[:2]


@pytest.mark.parametrize(
    "jobs", [(), (job("npm run unit"), job("npm run browser", name="ui")), (job("npm test"),)]
)
def test_a_browser_suite_is_left_out_of_npm_test(tmp_path, jobs):
    files = package(test="npm run unit && npm run browser", unit="vitest run", browser="playwright test")
    found = drafted(tmp_path, files, *jobs)
    assert found.spec["test"] == "npm run unit"
    assert "Left out (a browser or end-to-end suite)" in found.notes


TOX = "[testenv]\ndeps = pytest\n  old: six\ncommands = pytest {posargs:tests}\n"
NOX = "def tests(s):\n    s.install('pytest')\n    s.run('pytest', 'tests', *s.posargs)\n"


@pytest.mark.parametrize(
    ("files", "command", "test"),
    [
        (PYTHON | {"tox.ini": TOX}, "tox -e py39", "pytest tests"),
        (PYTHON | {"noxfile.py": NOX}, "nox -s tests-3.9", "pytest tests"),
        (PYTHON | {"Makefile": "test:\n\t@pytest\n"}, "make test", "make test"),
        (
            PYTHON | {"Makefile": "PY = .venv/bin/python\ntest:\n\t$(PY) -m pytest\n"},
            "make test",
            "python -m pytest",
        ),
        (PYTHON | {"Taskfile.yml": "tasks: {t: {cmds: [poetry run pytest]}}"}, "task t", "pytest"),
        (
            PYTHON | {"t.sh": 'coverage run -m pytest "$@"\ncoverage html\n'},
            "bash t.sh -q",
            "python -m pytest -q",
        ),
        (PYTHON, "uv run pytest --cov app -x --splits 4 --group 1 | tee log", "pytest"),
        (
            GO | {"Makefile": "test:\n\tgo test -v -cover -race ./...\n"},
            "make test",
            "go test -json -race ./...",
        ),
        (GO, "go test -fuzz=FuzzParse -fuzztime=15s .\ngo test -cover .", "go test -json ./..."),
        (
            RUST,
            "cargo test --lib --no-default-features\ncargo test --all-features",
            "cargo test --all-features --no-fail-fast",
        ),
        (package(unit="jest"), "npm run unit -- --shard=1/4 --coverage", "npm run unit"),
    ],
)
def test_the_test_command_is_one_that_runs_in_the_sandbox(tmp_path, files, command, test):
    assert drafted(tmp_path, files, job(command)).spec["test"] == test


def test_each_of_several_test_commands_runs_even_if_one_fails(tmp_path):
    found = drafted(tmp_path, PYTHON, job("pytest a", "pytest b", "pytest --cov=app a"))
    assert found.spec["test"] == 'pytest a || failed=1\npytest b || failed=1\nexit "${failed:-0}"\n'


def test_a_script_that_pipx_runs_keeps_pipx_for_its_dependencies(tmp_path):
    found = drafted(
        tmp_path, PYTHON | {"tests/make_keys.py": ""}, job("pipx run tests/make_keys.py", "pytest")
    )
    assert found.spec["setup"].splitlines()[-1] == "pipx run tests/make_keys.py"


def test_pre_commit_hooks_and_lint_actions_become_plain_commands(tmp_path):
    config = """
    repos:
      - {repo: ruff, rev: v0.9.1, hooks: [{id: ruff, args: [--fix]}, {id: end-of-file-fixer}]}
      - repo: local
        hooks: [{id: types, language: system, entry: mypy app, pass_filenames: false}]
    """
    lint = job({"uses": "pre-commit/action@v3"}, {"uses": "psf/black@stable"}, name="lint")
    found = drafted(tmp_path, PYTHON | {".pre-commit-config.yaml": config}, lint)
    assert found.spec["checks"] == ["ruff check .", "mypy app", "black --check ."]
    assert (found.spec["format"], found.spec["test"]) == ("black .", "python -m pytest")
    assert found.spec["setup"].splitlines()[1:] == ["pip install ruff==0.9.1 black"]
    assert "`end-of-file-fixer`" in found.notes


@pytest.mark.parametrize(
    ("hook", "check", "install"),
    [
        (
            "language: node, entry: prettier --write, types_or: [ts, yaml], "
            "additional_dependencies: [prettier@3]",
            "prettier '**/*.{ts,yml,yaml}' --check",
            ["npm install --global prettier@3"],
        ),
        (
            "language: node, entry: ./node_modules/eslint/bin/eslint.js --fix, files: ^src/",
            "./node_modules/eslint/bin/eslint.js src",
            [],
        ),
        ("language: node, entry: npx tsc --noEmit, pass_filenames: false", "npx tsc --noEmit", []),
    ],
)
def test_a_local_hook_in_node_becomes_a_check_with_its_packages(tmp_path, hook, check, install):
    config = f"repos: [{{repo: local, hooks: [{{id: lint, {hook}}}]}}]"
    files = package(test="jest") | {".pre-commit-config.yaml": config}
    found = drafted(tmp_path, files, job("npm install", "npm test"), job("pre-commit run -a", name="lint"))
    assert (found.spec["checks"], found.spec["setup"].splitlines()[1:]) == ([check], install)


def test_a_local_hook_in_python_becomes_a_check_with_its_packages(tmp_path):
    hook = "{id: types, language: python, entry: mypy, files: ^app/, additional_dependencies: [mypy==1.9]}"
    config = f"repos: [{{repo: local, hooks: [{hook}]}}]"
    found = drafted(
        tmp_path, PYTHON | {".pre-commit-config.yaml": config}, job("pre-commit run", name="lint")
    )
    assert (found.spec["checks"], "pip install mypy==1.9" in found.spec["setup"]) == (["mypy app"], True)


@pytest.mark.parametrize(
    "command", ["prek run -a --skip black", "prek run --skip=black", "SKIP=mypy,black pre-commit run -a"]
)
def test_a_hook_that_ci_skips_is_no_check_and_the_others_are(tmp_path, command):
    config = "repos: [{repo: tools, rev: v1.0, hooks: [{id: flake8}, {id: black}]}]"
    found = drafted(tmp_path, PYTHON | {".pre-commit-config.yaml": config}, job(command, name="lint"))
    assert found.spec["checks"] == ["flake8 ."]


@pytest.mark.parametrize("is_tracked", [True, False])
def test_a_composed_database_reads_the_env_file_only_if_git_does_not_ignore_it(tmp_path, is_tracked):
    files = {
        "compose.yml": "services: {db: {image: postgres, environment: ['POSTGRES_DB=${NAME?}']}}",
        ".env": "NAME=shop\n",
        ".gitignore": "" if is_tracked else ".env\n",
    }
    found = drafted(tmp_path, PYTHON | files, job("docker compose up -d db", "pytest"))
    env = {"env": {"POSTGRES_DB": "shop"}} if is_tracked else {}
    assert found.spec["services"] == {"db": {"use": "postgres", "port": "5432", **env}}


@pytest.mark.parametrize(
    ("committed", "own"),
    [
        ({}, {".env": "PASSWORD=hunter2\n"}),
        ({".env": "PASSWORD=example\n"}, {".env": "PASSWORD=hunter2\n"}),
        (
            {".gitignore": "compose.override.yml\n"},
            {"compose.override.yml": "services: {db: {environment: {POSTGRES_PASSWORD: hunter2}}}"},
        ),
    ],
    ids=["untracked", "edited", "ignored override"],
)
def test_a_password_that_is_not_committed_stays_out_of_the_spec(tmp_path, committed, own):
    files = {
        "compose.yml": "services: {db: {image: postgres, environment: ['POSTGRES_PASSWORD=$PASSWORD']}}",
        WORKFLOW: workflow(job("docker compose up -d db", "pytest")),
    }
    write_files(make_repo(tmp_path, PYTHON | files | committed), own)
    text = draft(Git.around(tmp_path), tmp_path, "github").text
    assert "use: postgres" in text
    assert "hunter2" not in text


def test_no_secret_expression_or_control_character_is_repeated(tmp_path):
    token = "ghp_" + "a" * 36
    env = {
        "API_KEY": "${{ secrets.API_KEY }}",
        "TITLE": "${{ github.event.pull_request.title }}",
        "PASTED": token,
        "REMOTE": "postgres://app:hunter2@db.example.com/app",
        "DB_PASSWORD": "${{ secrets.DB }}",
        "TEXT": "a: b # $(c)\n- 'd'",
    }
    database = {"image": "postgres", "env": {"POSTGRES_PASSWORD": "${{ secrets.DB }}"}}
    steps = ("pip install -r ${{ vars.FILE }}", f"upload {token} \x1b[2J", "pytest", "flake8 $TITLE")
    found = drafted(tmp_path, PYTHON, job(*steps, env=env, services={"db": database}))
    assert found.spec["env"] == {"DB_PASSWORD": "placeholder", "TEXT": env["TEXT"]}
    assert found.spec["services"]["db"]["env"] == {"POSTGRES_PASSWORD": "placeholder"}
    assert "checks" not in found.spec
    assert "Left out (needs a secret): the variable API_KEY." in found.notes
    assert not [text for text in ("${{", token, "hunter2", "\x1b") if text in found.text + found.notes]


def test_jobs_that_do_not_test_a_change_are_left_out_with_a_reason(tmp_path):
    files = PYTHON | {".github/workflows/release.yml": workflow(job("flake8"), on="{push: {tags: [v*]}}")}
    jobs = (
        job("pytest windows", name="windows", **{"runs-on": "windows-latest"}),
        job("mypy .", name="types", **{"continue-on-error": True}),
        job("pytest tests/ui", name="e2e"),
        job("pytest", "pylint app || true"),
    )
    found = drafted(tmp_path, files, *jobs)
    assert (found.spec["test"], "checks" in found.spec) == ("pytest", False)
    assert found.notes.splitlines() == [
        "Left out (not run on Linux): ci.yml:windows.",
        "Left out (allowed to fail in CI): ci.yml:types; `pylint app` in ci.yml:test.",
        "Left out (a browser or end-to-end suite): ci.yml:e2e.",
        "Left out (not run for a pull request or a push): release.yml.",
    ]


@pytest.mark.parametrize("forge", ["forgejo", "gitea"])
def test_a_forges_own_folder_is_read_first_with_its_runner_and_container(tmp_path, forge):
    checkout = {"uses": "https://code.example.com/actions/checkout@v4"}
    own = job(checkout, "pytest own", container="node:22", **{"runs-on": "big"})
    files = PYTHON | {f".{forge}/workflows/ci.yml": workflow(own)}
    spec = drafted(tmp_path, files, job("pytest mirror"), forge=forge).spec
    assert (spec["test"], spec["runs-on"], spec["container"]) == ("pytest own", "big", "node:22")


def test_a_suite_that_ci_gives_a_long_time_gets_the_minutes_that_it_needs(tmp_path):
    sharded = job("pytest", strategy={"matrix": {"shard": [1, 2]}}, **{"timeout-minutes": 30})
    found = drafted(tmp_path, PYTHON, sharded)
    assert found.spec["strategies"]["fix"]["limits"] == {"minutes": "55"}
    assert "`minutes: 55`" in found.notes


@pytest.mark.parametrize(
    "text",
    [
        "jobs: [unclosed",
        "- a list",
        "",
        "\x00\x01",
        "on: push\njobs: " + "[" * 600,
        "on: push\njobs: &all {test: {steps: [*all, 3, {run: [a]}], services: 1, strategy: x}}",
        "on: push\njobs: {test: {uses: ./.github/workflows/ci.yml}}",
        workflow(job("cd ../.. && pytest", "make loop")),
    ],
    ids=range(8),
)
def test_a_ci_file_that_makes_no_sense_gives_a_note_and_the_guess(tmp_path, text):
    repo = make_repo(tmp_path, PYTHON | {WORKFLOW: text, "Makefile": "loop: loop\n\tmake loop\n"})
    result = lockstep(repo, "init", "--json", "--forge", "github")
    written = json.loads(result.stdout)
    assert "test: python -m pytest" in written["spec"]
    assert "ci.yml" in " ".join(written["notes"])


def test_the_repositorys_own_scripts_are_sorted_by_their_names(tmp_path):
    scripts = dict.fromkeys(["fetch_data.py", "lint.py", "headers.py", "notify.py"], "")
    headers = {"name": "Check licence headers", "run": "python headers.py"}
    steps = ("python fetch_data.py", "pytest", "python lint.py", headers, "python notify.py")
    found = drafted(tmp_path, PYTHON | scripts, job(*steps, "flake8 --exit-zero"))
    assert found.spec["setup"].endswith("\npython fetch_data.py\n")
    assert found.spec["checks"] == ["python lint.py", "python headers.py"]
    assert "`python notify.py`" in found.notes


def test_the_runners_own_database_becomes_a_service_that_build_fills(tmp_path):
    start = "sudo systemctl start postgresql\nsudo -u postgres createdb app"
    spec = drafted(tmp_path, PYTHON, job(start, "export PYTHONPATH=$PYTHONPATH:$PWD/src\npytest")).spec
    assert spec["services"]["postgres"]["use"] == "postgres"
    assert (spec["build"], spec["env"]) == ("createdb -h localhost -U postgres app", {"PYTHONPATH": "./src"})


FACTORS = """\
[tox]
envlist = py{38,39}-{unit,integration}, lint, docs
[shared]
deps = pytest >= 8
[testenv]
deps =
    {[shared]deps}
    integration: docker
    !integration: freezegun
commands =
    unit: pytest {env:SUITE:tests/unit} {posargs}
    integration: pytest tests/integration
[testenv:{lint,style}]
deps = flake8
commands = flake8
[testenv:docs]
deps = sphinx
"""


@pytest.mark.parametrize(
    ("step", "checks"),
    [("tox", ["flake8"]), ({"run": "tox", "env": "${{ matrix.env }}"}, None)],
)
def test_tox_factors_and_references_are_resolved(tmp_path, step, checks):
    environments = [{"TOXENV": "py39-unit"}, {"TOXENV": "py39-integration"}]
    test = job(step, strategy={"matrix": {"env": environments}})
    spec = drafted(tmp_path, PYTHON | {"tox.ini": FACTORS}, test).spec
    assert (spec["test"], spec.get("checks")) == ("pytest tests/unit", checks)
    assert spec["setup"].splitlines()[-1] == " ".join(["pip install 'pytest>=8' freezegun", *(checks or [])])


def test_installs_are_joined_unless_they_name_two_versions_of_a_package(tmp_path):
    installs = ("pip install .[dev]", "pip install -e '.[test]'", "pip install a==1 b", "pip install a==2")
    spec = drafted(tmp_path, PYTHON, job(*installs, "pytest")).spec
    assert spec["setup"] == "pip install -e '.[dev,test]'\npip install a==1 b\npip install a==2\n"


def test_a_linter_that_ci_downloads_is_installed_and_an_unused_tool_is_not(tmp_path):
    lint = (
        "go install example.com/cmd/swagger@v1\ncurl -L example.com/lint.tgz | tar xz\nmv golangci-lint bin/",
        {"parallel": [{"run": "bin/golangci-lint run || STATUS=$?"}, {"run": "go vet ./..."}]},
    )
    spec = drafted(tmp_path, GO, job("go test ./..."), job(*lint, name="lint")).spec
    assert spec["checks"] == ["golangci-lint run", "go vet ./..."]
    _, install = spec["setup"].splitlines()
    assert "go install github.com/golangci/golangci-lint/" in install


def test_node_linters_are_installed_for_a_project_with_no_package_json(tmp_path):
    scripts = job("npm install eslint@8", "npx eslint static", name="scripts")
    styles = job("npm install stylelint", "npx stylelint static", name="styles")
    spec = drafted(tmp_path, PYTHON, job("pytest"), scripts, styles).spec
    assert spec["setup"].splitlines()[-1] == "npm install --no-save eslint@8 stylelint"


def test_a_release_job_is_used_only_if_no_other_job_has_tests(tmp_path):
    files = PYTHON | {"verify.py": ""}
    release = job("pytest -q", "python verify.py dist/*.whl", name="publish")
    found = drafted(tmp_path / "both", files, release, job("pytest"))
    assert (found.spec["test"], "checks" in found.spec) == ("pytest", False)
    assert found.notes == "Left out (packages or releases): ci.yml:publish."
    assert drafted(tmp_path / "alone", files, release).spec["test"] == "pytest -q"


def test_a_script_that_regenerates_files_for_git_to_compare_is_not_a_check(tmp_path):
    lint = job("python schema.py\ngit diff --exit-code", "flake8", name="lint")
    assert drafted(tmp_path, PYTHON | {"schema.py": ""}, job("pytest"), lint).spec["checks"] == ["flake8"]


@pytest.mark.parametrize(
    ("test", "key", "value"),
    [("import './src/a'", "checks", ["npm run build"]), ("spawn('dist/cli.js')", "build", "npm run build")],
)
def test_a_build_is_repeated_for_each_run_only_if_the_tests_may_load_it(tmp_path, test, key, value):
    files = package(build="tsup", test="vitest run") | {"app.test.js": test}
    spec = drafted(tmp_path, files, job("npm run build", "npm test")).spec
    assert {name: spec[name] for name in ("build", "checks") if name in spec} == {key: value}


def test_a_suite_that_drives_a_browser_is_left_out_whichever_runner_starts_it(tmp_path):
    files = (
        GO | package("ui/", test="vitest", lint="eslint .") | {"ui/app.test.js": "import p from 'puppeteer'"}
    )
    found = drafted(tmp_path, files, job("go test ./...", "cd ui && npm run lint && npm test"))
    assert "test" not in found.spec["projects"]["ui"]
    assert "Left out (a browser or end-to-end suite): the Node tests in ui/." in found.notes


def test_a_broken_manifest_among_the_tests_data_is_ignored(tmp_path):
    files = RUST | {"tests/highlighted/Cargo.toml": "\x1b[31m[package"}
    assert drafted(tmp_path, files).spec["test"] == "cargo test --workspace --no-fail-fast"


def test_two_versions_of_one_toolchain_give_a_note(tmp_path):
    def node_job(folder, version):
        setup = {"uses": "actions/setup-node@v4", "with": {"node-version": version}}
        return job(setup, f"cd {folder} && npm test", name=folder)

    files = package("api/", test="jest") | package("web/", test="jest")
    found = drafted(tmp_path, files, node_job("api", 20), node_job("web", 22))
    assert "installs 20, although CI uses 22 in web/" in found.notes


def test_the_manuals_example_is_what_init_writes(tmp_path):
    page = (Path(__file__).parents[2] / "docs/reference/init.md").read_text()
    ci, spec, notes, *_ = re.findall(r"(?ms)^```\w+\n(.*?)^```", page)
    found = drafted(tmp_path, PYTHON | {WORKFLOW: ci})
    assert found.text.endswith(spec)
    assert found.notes == notes.strip()


COMPOSE = """\
services:
  app:
    build: {context: ../backend}
    environment: ["DATABASE_URL=postgres://app:app@db:5432/app"]
  db:
    image: postgres:16
    environment: {POSTGRES_USER: app, POSTGRES_PASSWORD: app}
    ports: ["15432:5432"]
"""


def test_tests_that_compose_runs_in_the_projects_own_image_are_taken_out_of_it(tmp_path):
    files = {f"backend/{name}": "" for name in PYTHON} | {"ci/compose.yml": COMPOSE}
    steps = (
        "docker compose up -d",
        "docker compose run --rm app alembic upgrade head",
        "docker compose exec -T -e MODE=test app sh -c 'pytest -p no:warnings'",
    )
    spec = drafted(tmp_path, files, job(*steps, env={"COMPOSE_FILE": "ci/compose.yml"})).spec
    assert (spec["dir"], spec["build"]) == ("backend", "alembic upgrade head")
    assert spec["test"] == "pytest -p no:warnings"
    assert spec["env"] == {"DATABASE_URL": "postgres://app:app@localhost:5432/app", "MODE": "test"}
    assert {name: each["port"] for name, each in spec["services"].items()} == {"db": "5432"}


def test_a_database_that_only_other_combinations_use_is_not_started(tmp_path):
    matrix = {"matrix": {"database": ["postgres", "sqlite"]}}
    test = job("pytest", strategy=matrix, services={"db": POSTGRES, "cache": {"image": "redis"}})
    assert list(drafted(tmp_path, PYTHON, test).spec["services"]) == ["cache"]


def test_a_package_that_the_caching_action_would_skip_does_not_fail_the_job(tmp_path):
    cached = {"uses": "awalsh128/cache-apt-pkgs-action@v1", "with": {"packages": "gettext jpeg-dev"}}
    (step,) = drafted(tmp_path, PYTHON, job(cached, "pytest")).spec["before"]
    assert step["run"].endswith('in gettext jpeg-dev; do sudo apt-get install -y "$name" || true; done')


def test_bun_is_installed_at_the_version_that_ci_names(tmp_path):
    setup = {"uses": "oven-sh/setup-bun@v2", "with": {"bun-version": "1.2.20"}}
    spec = drafted(tmp_path, package(test="bun test") | {"bun.lock": ""}, job(setup, "bun run test")).spec
    assert spec["setup"] == "npm install --global bun@1.2.20 && bun install --frozen-lockfile"


@pytest.mark.parametrize("script", ["go fmt && git diff --exit-code", 'test -z "$(go fmt ./...)"'])
def test_go_fmt_becomes_a_formatter_and_a_check(tmp_path, script):
    spec = drafted(tmp_path, GO, job("go test ./..."), job(script, name="formatting")).spec
    assert (spec["format"], spec["checks"]) == ("gofmt -w .", ['test -z "$(gofmt -l .)"'])
