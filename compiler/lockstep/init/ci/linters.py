"""Turn lint actions and pre-commit hooks into plain commands, and find the formatter behind a check."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from lockstep.init.checkout import Checkout, as_list, as_table, as_text, as_texts
from lockstep.init.ci import shell
from lockstep.init.ci.expressions import is_known
from lockstep.init.ci.workflows import Step

PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
# Marks an install whose list may name packages that do not exist, which the caching action skips.
SKIP_UNKNOWN = "--ignore-missing"

# For each hook from another repository: the command, and the package on PyPI.
_HOOKS = {
    "ruff": ("ruff check", "ruff"),
    "ruff-check": ("ruff check", "ruff"),
    "ruff-format": ("ruff format", "ruff"),
    "black": ("black", "black"),
    "isort": ("isort", "isort"),
    "flake8": ("flake8", "flake8"),
}
# For each language of a local hook: what installs its `additional_dependencies`.
_HOOK_INSTALLERS = {"node": "npm install --global", "python": "pip install"}
# The endings of the files that pre-commit gives these types. Any other type is taken for an ending itself.
_ENDINGS_OF_TYPE = {
    "javascript": "js,cjs,mjs",
    "yaml": "yml,yaml",
    "markdown": "md",
    "file": "",
    "text": "",
}
_FIX_OPTION = re.compile(
    r"--(fix|write|unsafe|unsafe-fixes|apply|apply-unsafe|show-fixes|exit-non-zero-on-(fix|format))|-w"
)
_CHECK_OPTION = re.compile(r"--(check|check-only|diff|list-different)")
_FORMATTERS = ("ruff format", "black", "isort", "prettier", "oxfmt", "cargo fmt")
_GO_FORMATTERS = ("gofmt", "gofumpt", "goimports")
_GO_PACKAGES = {
    "staticcheck": "honnef.co/go/tools/cmd/staticcheck",
    "goimports": "golang.org/x/tools/cmd/goimports",
    "gofumpt": "mvdan.cc/gofumpt",
    "revive": "github.com/mgechev/revive",
}
_LAST_GOLANGCI_LINT_1 = "v1.64.8"


def script_for_action(step: Step, root: Checkout) -> str | None:
    """Return a script that does what a well-known action does, or None for any other action."""
    inputs = {name: value for name, value in step.inputs.items() if is_known(value)}
    version = inputs.get("version", "")
    match step.action:
        case "astral-sh/ruff-action" | "chartboost/ruff-action":
            arguments = f"{inputs.get('args', 'check')} {inputs.get('src', '.')}"
            return f"uvx {_pinned('ruff', version)} {arguments}"
        case "psf/black":
            return (
                f"uvx {_pinned('black', version)} {inputs.get('options', '--check')} {inputs.get('src', '.')}"
            )
        case "golangci/golangci-lint-action":
            folder = inputs.get("working-directory", ".")
            install = f"go install {_golangci_lint(version, root)}"
            return f"cd {shlex.quote(folder)}\n{install}\ngolangci-lint run {inputs.get('args', '')}"
        case "dominikh/staticcheck-action":
            return "staticcheck ./..."
        case "pre-commit/action" | "j178/prek-action" | "tox-dev/action-pre-commit-uv":
            return f"pre-commit run {inputs.get('extra_args', '')}"
        case "actions-rs/cargo":
            return f"cargo {inputs.get('command', '')} {inputs.get('args', '')}"
        case "actions-rs/clippy-check":
            return f"cargo clippy {inputs.get('args', '')}"
        case "nick-fields/retry" | "nick-invision/retry":
            return step.inputs.get("command")
        case "coactions/setup-xvfb" | "gabrielbb/xvfb-action":
            return step.inputs.get("run")
        case "awalsh128/cache-apt-pkgs-action":
            return f"sudo apt-get install {SKIP_UNKNOWN} {' '.join(inputs.get('packages', '').split())}"
    return None


def _pinned(package: str, version: str) -> str:
    exact = re.fullmatch(r"v?(\d+(\.\d+)+)", version)
    return f"{package}=={exact[1]}" if exact else package


def _golangci_lint(version: str, root: Checkout) -> str:
    """Return the Go package and version. Version 2 has another path, and cannot read older settings."""
    if not re.fullmatch(r"v\d+(\.\d+)*", version):
        settings = "".join(root.text(f".golangci.{end}") for end in ("yml", "yaml", "toml"))
        is_old = settings and not re.search(r"(?m)^version *[:=] *['\"]?2", settings)
        version = _LAST_GOLANGCI_LINT_1 if is_old else "latest"
    major = "" if version.startswith("v1") else "/v2"
    return f"github.com/golangci/golangci-lint{major}/cmd/golangci-lint@{version}"


def hooks(root: Checkout, arguments: list[str]) -> Iterator[tuple[str, str | None]]:
    """Yield the id of each hook that `pre-commit run` starts, with its command if it has a plain one.

    pre-commit itself cannot be a check, because it downloads its hooks and needs the repository's history.
    """
    declared = [
        (as_table(repository), as_table(hook))
        for repository in as_list(root.yaml(PRE_COMMIT_CONFIG).get("repos"))
        for hook in as_list(as_table(repository).get("hooks"))
    ]
    named = [(repository, hook) for repository, hook in declared if hook.get("id") in arguments]
    for repository, hook in named or declared:
        name, stages = as_text(hook.get("id")), as_texts(hook.get("stages"))
        if stages and not {"commit", "pre-commit", *arguments} & set(stages):
            continue
        options = "".join(f" {shlex.quote(each)}" for each in as_texts(hook.get("args")))
        # pre-commit passes file names. The nearest plain command names the folder that `files` selects.
        folder = re.fullmatch(r"\^?([\w/-]+)/(\.\*.*)?", as_text(hook.get("files")))
        target = folder[1] if folder else "."
        entry = as_text(hook.get("entry")).strip()
        if repository.get("repo") == "local" and hook.get("language") in ("system", "unsupported", "script"):
            takes_files = hook.get("pass_filenames") != "false" and not re.match(
                r"(npm|pnpm|yarn|bun) ", entry
            )
            yield name, f"{entry}{options} {target}" if takes_files else f"{entry}{options}"
        elif repository.get("repo") == "local" and as_text(hook.get("language")) in _HOOK_INSTALLERS:
            yield name, _hook_with_packages(hook, f"{entry}{options}", target)
        elif name in _HOOKS:
            command, package = _HOOKS[name]
            packages = [
                _pinned(package, _release(as_text(repository.get("rev")), root)),
                *as_texts(hook.get("additional_dependencies")),
            ]
            yield name, f"pip install {shlex.join(packages)}\n{command}{options} {target}"
        else:
            yield name, None


def _hook_with_packages(hook: dict[str, Any], command: str, folder: str) -> str:
    """Return a script that installs what a local hook needs, and then runs it on its files in `folder`."""
    packages = as_texts(hook.get("additional_dependencies"))
    install = f"{_HOOK_INSTALLERS[hook['language']]} {shlex.join(packages)}\n" if packages else ""
    if hook.get("pass_filenames") == "false" or re.match(r"(npm|pnpm|yarn|bun) ", command):
        return f"{install}{command}"
    # Node's linters read many kinds of file, so a folder would give them more than the hook does.
    types = as_texts(hook.get("types_or")) or as_texts(hook.get("types"))
    endings = ",".join(filter(None, (_ENDINGS_OF_TYPE.get(each, each) for each in types)))
    if hook["language"] == "node" and endings:
        folder = f"{folder}/**/*.{{{endings}}}" if "," in endings else f"{folder}/**/*.{endings}"
    return f"{install}{command} {shlex.quote(folder.removeprefix('./'))}"


def _release(revision: str, root: Checkout) -> str:
    """Return a hook's version. `pre-commit autoupdate --freeze` puts it in a comment after the commit."""
    frozen = re.search(rf"{re.escape(revision)}\W*# *frozen: *(\S+)", root.text(PRE_COMMIT_CONFIG))
    return frozen[1] if frozen else revision


def go_install(linter: str, root: Checkout) -> str:
    """Return the command that installs a Go linter, or "" for one that comes with Go or is not known."""
    if linter == "golangci-lint":
        return f"go install {_golangci_lint('', root)}"
    return f"go install {_GO_PACKAGES[linter]}@latest" if linter in _GO_PACKAGES else ""


def as_check(words: list[str], tool: str) -> list[str]:
    """Return a linter's command in a form that changes no file, and that fails if it finds something."""
    if tool in _GO_FORMATTERS:
        return ["test", "-z", f'"$({tool} -l{" -s" if "-s" in words else ""} .)"']
    kept = [word for word in words if not _FIX_OPTION.fullmatch(word)]
    shell.take_option(kept, "--output-format", "--out-format")
    is_checking = any(_CHECK_OPTION.fullmatch(word) or (tool, word) in _SHORT_CHECKS for word in kept)
    return [*kept, "--check"] if tool in _FORMATTERS and not is_checking else kept


_SHORT_CHECKS = (("prettier", "-c"), ("prettier", "-l"), ("isort", "-c"))


def formatter_for(check: list[str], tool: str) -> list[str]:
    """Return the command that corrects what a formatting check finds, or [] for any other check."""
    if tool in _GO_FORMATTERS:
        return [tool, "-w", *(["-s"] if " -s " in check[-1] else []), "."]
    if tool == "biome":
        return ["biome", "format", "--write", "."] if "lint" not in check else []
    if tool not in _FORMATTERS:
        return []
    kept = [word for word in check if not _CHECK_OPTION.fullmatch(word) and (tool, word) not in _SHORT_CHECKS]
    if kept[-1] == "--":
        kept.pop()
    return [*kept, "--write"] if tool == "prettier" else kept
