"""Take launchers such as `sudo`, `uv run` and `coverage run` off a command, and adapt test commands."""

import re
import shlex
from dataclasses import dataclass, field

from lockstep.init.ci import shell
from lockstep.init.ci.tools import GO, PYTHON, RUST

_FOLDER_OPTIONS = {
    "npm": ("--prefix",),
    "pnpm": ("-C", "--dir"),
    "yarn": ("--cwd",),
    "bun": ("--cwd",),
    "make": ("-C", "--directory"),
    "uv": ("--directory", "--project"),
    "poetry": ("-C", "--directory"),
    "go": ("-C",),
}
# The options of launchers that are followed by a value.
_VALUE_OPTIONS = (
    *("--group", "--only-group", "--no-group", "--extra", "--with", "--python", "--package", "--from"),
    *("--env-file", "--spec", "--source", "--omit", "--include", "--rcfile", "--data-file", "--context"),
    *("--concurrency", "--reporter", "-u", "-s", "--server-args"),
)
_SYNC_OPTION = re.compile(r"--(group|extra|package|all-extras|all-groups|all-packages)\b")
# CI may download one of these into a folder of its own. `setup` puts it on PATH.
_GO_TOOL_PATH = re.compile(r".*/(golangci-lint|staticcheck|revive|goimports|gofumpt|gotestsum)\"?")
_VIRTUALENV = re.compile(r"^(\S*/)?\.?v?env/bin/")


@dataclass
class Launch:
    """A command without its launchers, and what they did for it."""

    words: list[str]
    assignments: list[str] = field(default_factory=list)
    folder: str = "."
    launcher: str = ""  # `npx` or the like, which the command still needs
    installs: list[str] = field(default_factory=list)  # what a launcher would install first
    is_root: bool = False
    is_required_change: bool = False  # the command as it was written cannot run in the sandbox


def unwrap(words: list[str]) -> Launch:
    """Remove every launcher. lockstep's own virtualenv is first on PATH, so Python's tools need none."""
    launch = Launch(list(words))
    while launch.words and _unwrap_one(launch):
        pass
    return launch


def _unwrap_one(launch: Launch) -> bool:
    words = launch.words
    if _VIRTUALENV.match(words[0]):
        words[0] = _VIRTUALENV.sub("", words[0])
        launch.is_required_change = True
    if go_tool := _GO_TOOL_PATH.fullmatch(words[0]):
        words[0] = go_tool[1]
        launch.is_required_change = True
    if words[0].startswith(("node_modules/.bin/", "./node_modules/.bin/")):
        words[0:1] = ["npx", words[0].rpartition("/")[2]]
    for folder in shell.take_option(words, *_FOLDER_OPTIONS.get(words[0], ())):
        launch.folder = folder
    if words[0] in ("uv", "pipx") and words[1:2] != ["run"]:
        shell.take_option(words, "--python", "-p")  # the virtualenv is already made
    match words:
        case [first, *rest] if re.match(r"[A-Za-z_]\w*=", first):
            launch.assignments.append(first)
        case [
            python,
            "-m" | "-Im",
            "coverage" | "tox" | "nox" | "pre_commit" | "poetry" | "uv" as tool,
            *rest,
        ] if python.startswith("python"):
            rest = [tool.replace("_", "-"), *rest]
        case ["sudo", "-u", "postgres", "psql" | "createdb" | "createuser" as client, *rest]:
            launch.is_required_change = True
            rest = [client, "-h", "localhost", "-U", "postgres", *rest]
        case ["sudo", *rest]:
            launch.is_root = True
            _take_options(rest)
        case ["env" | "time" | "exec" | "xvfb-run" | "cross-env", *rest] | ["timeout", _, *rest] if rest:
            _take_options(rest)
        case ["nyc" | "c8", *rest] if not {"report", "check-coverage"} & set(rest):
            _take_options(rest)
        case ["npx" | "bunx", *rest] | ["npm" | "pnpm" | "yarn", "exec", *rest] | ["bun", "x", *rest]:
            launch.launcher = {"pnpm": "pnpm exec", "yarn": "yarn", "bun": "bunx", "bunx": "bunx"}.get(
                words[0], "npx"
            )
            _take_options(rest)
        case ["pipx", "run", script, *_] if script.endswith(".py"):
            return False  # It is no package, and pipx installs the dependencies that the script declares.
        case ["uvx", *rest] | ["uv", "tool", "run", *rest] | ["pipx", "run", *rest]:
            rest = _run_tool(launch, rest)
        case ["uv", "run", *rest]:
            rest = _uv_run(launch, rest)
        case ["poetry" | "pipenv", "run", *rest]:
            launch.is_required_change = True  # neither is on the sandbox's PATH
            _take_options(rest)
        case ["pdm", "run", program, *rest] if rest or program in ("pytest", "mypy", "flake8"):
            launch.is_required_change = True
            rest = [program, *rest]
        case ["coverage", "run", *rest]:
            _take_options(rest)
            rest = ["python", *rest]
        case _:
            return False
    launch.words = rest
    return True


def _take_options(words: list[str]) -> list[str]:
    """Remove a launcher's own options from the start of `words`, and return them."""
    taken = []
    while words and words[0].startswith("-") and words[0] != "-m":
        option = words.pop(0)
        taken.append(f"{option}={words.pop(0)}" if option in _VALUE_OPTIONS and words else option)
    return taken


def _run_tool(launch: Launch, words: list[str]) -> list[str]:
    options = _take_options(words)
    if not words:
        return []
    package = shell.unquote(words[0]).removesuffix("@latest").replace("@", "==")
    packages = (shell.take_option(options, "--from", "--spec") or [package]) + shell.take_option(
        options, "--with"
    )
    launch.installs.append(f"pip install {shlex.join(packages)}")
    launch.is_required_change = True
    return [re.split(r"[=<>~\[]", package)[0], *words[1:]]


def _uv_run(launch: Launch, words: list[str]) -> list[str]:
    options = _take_options(words)
    if not {"--no-sync", "--no-project"} & set(options):
        launch.installs.append(" ".join(["uv sync", *filter(_SYNC_OPTION.match, options)]))
    if packages := shell.take_option(options, "--with"):
        launch.installs.append(f"uv pip install {shlex.join(packages)}")
        launch.is_required_change = True
    return ["python", *words] if words and (words[0] == "-m" or words[0].endswith(".py")) else words


def without_shards(words: list[str]) -> list[str]:
    """Remove the options with which CI divides a suite among jobs."""
    kept = list(words)
    shell.take_option(kept, "--shard", "--shard-id", "--num-shards", "--partition")
    if shell.take_option(kept, "--splits"):
        shell.take_option(kept, "--group")
    return kept[:-1] if kept != words and kept[-1] == "--" else kept


def without_coverage(words: list[str]) -> list[str]:
    """Remove the option with which a Node runner measures coverage."""
    kept = [word for word in words if not re.fullmatch(r"--coverage(\..*|=true)?", word)]
    return kept[:-1] if kept != words and kept[-1] == "--" else kept


def as_suite(words: list[str], language: str) -> list[str]:
    """Return a test command that runs every test, gives a result for each, and measures no coverage."""
    kept = without_shards(words)
    if language == PYTHON:
        shell.take_option(
            kept, "--cov-report", "--cov-config", "--cov-fail-under", "--junitxml", "--junit-xml"
        )
        shell.take_option(kept, "--maxfail")
        if "--cov" in kept[:-1] and not kept[kept.index("--cov") + 1].startswith("-"):
            shell.take_option(kept, "--cov")
        return [
            word
            for word in kept
            if not re.fullmatch(r"--cov(=.*|-\w+(=.*)?)?|-x|--exitfirst|--failfast", word)
        ]
    if language == GO:
        if kept[0] == "gotestsum":
            kept = ["go", "test", *(kept[kept.index("--") + 1 :] if "--" in kept else ["./..."])]
        if kept[0] != "go":
            return ["go", "test", "-json", "./..."]
        shell.take_option(kept, "-coverprofile", "-covermode", "-coverpkg")
        arguments = [word for word in kept[2:] if word not in ("-v", "-cover", "-json", "-failfast")]
        if all(word.startswith("-") or word == "." for word in arguments):
            # A change to any other package would have no tests behind it.
            arguments = [*(word for word in arguments if word != "."), "./..."]
        return ["go", "test", "-json", *arguments]
    if language == RUST:
        features = [
            word
            for word in kept
            if word in ("--workspace", "--all", "--all-features", "--no-default-features")
        ]
        for option in ("--features", "--package", "-p", "--exclude", "--manifest-path"):
            features += [
                f"{option} {shlex.quote(value)}"
                for value in shell.take_option(kept, option)
                if value not in ("", "Cargo.toml", "./Cargo.toml")
            ]
        return ["cargo", "test", *features, "--no-fail-fast"]
    return [word for word in without_coverage(kept) if word != "--bail"]
