"""The spec for a Node package, from its lock file and its scripts."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from lockstep_runtime.languages.language import Checkout, Clue

_SETUP_NODE = "actions/setup-node@820762786026740c76f36085b0efc47a31fe5020"
_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    "--test-reporter=junit --test-reporter-destination=junit.xml"
)
_NO_REPORT = (
    "Have `npm test` write JUnit XML and name it in `reports`; with exit codes alone a proof is weak."
)
_COREPACK = "npm install --global corepack && corepack enable"
_PNPM_FOR_LOCK = {"5": 7, "6": 8, "9": 10}
_KNOWN_RUNNER = r"\b(jest|vitest|mocha|ava|tape?|react-scripts)\b|\s--test\b"
_NODE_TEST = r"\b(node|tsx)\b[^&;|]*\s--test(\s|$)"
_CALL = r"(?:npm|pnpm|yarn)(?: -\S+)*(?: run(?:-script)?)?(?: -\S+)* ([\w:.-]+)"
_LINTER = (
    r"(npx )?(eslint|tslint|oxlint|prettier|biome|standard|semistandard|xo|jshint|dprint)\b"
    rf"|(?=.* \S*(lint|format|fmt|prettier)\S*$){_CALL}$"
)
_OUTPUT_FOLDERS = ("dist", "build", "lib", "out", "cjs", "esm")
_TEST_FILE = r"(^|/)(tests?|__tests__)[/.].*[jt]sx?$|\.(test|spec)\.[cm]?[jt]sx?$"
_FILES_READ = 200


def examine(checkout: Checkout) -> Iterator[Clue]:
    manager, setup = _install(checkout)
    yield Clue(name=f"Node with {manager}", spec={"setup": setup})
    if version := _version(checkout):
        yield Clue(
            spec={"before": [{"uses": _SETUP_NODE, "with": version | {"package-manager-cache": False}}]}
        )

    members = _members(checkout)
    scripts = _scripts(checkout, "")
    # Only Yarn itself can start a program that Plug'n'Play keeps in an archive.
    program = "yarn" if manager == "Yarn" and _is_modern_yarn(checkout) else "npm"
    if "no test specified" not in scripts.get("test", "no test specified"):
        spec = {"test": "yarn test"} if program == "yarn" else _without_linters(scripts)
    elif any("test" in _scripts(checkout, member) for member in members):
        spec = {"test": _in_members("test", manager, program)}
    else:
        yield Clue(spec={"test": f"node --test {_REPORTERS}", "reports": "junit.xml"})
        return

    folders = ["", *members]
    commands = {folder: "\n".join(_reached(_scripts(checkout, folder), "test")) for folder in folders}
    unbuilt = [folder for folder in folders if _needs_build(checkout, folder, members)]
    if unbuilt and "build" not in spec and not re.search(r"\bbuild\b", commands[""]):
        own = "build" in scripts
        spec["build"] = f"{program} run build" if own else _in_members("build", manager, program)
    every = "\n".join(commands.values())
    yield Clue(spec=spec, note="" if re.search(_KNOWN_RUNNER, every) else _NO_REPORT)

    # Node's own runner loads nothing of ours, so it is told to write a report.
    writers = [folder for folder in folders if re.search(_NODE_TEST, commands[folder])]
    if writers and "--test-reporter" not in every:
        globs = sorted({re.sub(r"[^/]+/$", "*/", folder) + "junit.xml" for folder in writers})
        reports = globs[0] if len(globs) == 1 else globs
        yield Clue(spec={"reports": reports, "env": {"NODE_OPTIONS": _REPORTERS}})


def _version(checkout: Checkout) -> dict[str, Any] | None:
    files = [name for name in (".nvmrc", ".node-version") if checkout.text(name).strip()]
    files += [".tool-versions"] * bool(re.search(r"(?m)^node(js)?\s", checkout.text(".tool-versions")))
    files += ["package.json"] * any(
        checkout.value("package.json", key) for key in ("volta.node", "engines.node")
    )
    files = [name for name in files if name in checkout.files]  # CI lacks one that git ignores
    return {"node-version-file": f"{{dir}}{files[0]}"} if files else None


def _install(checkout: Checkout) -> tuple[str, str]:
    pinned = str(checkout.value("package.json", "packageManager")).partition("@")[0]
    is_pnpm_locked = "pnpm-lock.yaml" in checkout.files
    if pinned == "pnpm" or is_pnpm_locked:
        lock = re.match(r"lockfileVersion: \D?(\d+)", checkout.text("pnpm-lock.yaml"))
        version = _PNPM_FOR_LOCK.get(lock[1] if lock else "9", "latest")
        get = _COREPACK if pinned == "pnpm" else f"npm install --global pnpm@{version}"
        return "pnpm", f"{get} && pnpm install{' --frozen-lockfile' * is_pnpm_locked}"
    if pinned == "yarn" or "yarn.lock" in checkout.files:
        return "Yarn", f"{_COREPACK} && yarn install"
    install = "npm ci" if "package-lock.json" in checkout.files else "npm install"
    # Since version 7, npm refuses peer dependencies that many projects have lived with for years.
    return "npm", f"{install} || {install} --legacy-peer-deps"


def _is_modern_yarn(checkout: Checkout) -> bool:
    is_pinned = re.match(r"yarn@(?!1\.)", str(checkout.value("package.json", "packageManager")))
    return bool(is_pinned) or "\n__metadata:" in checkout.text("yarn.lock")


def _members(checkout: Checkout) -> list[str]:
    """The folders of a workspace's packages, each with a slash."""
    declared = checkout.value("package.json", "workspaces")
    globs = (declared.get("packages") if isinstance(declared, dict) else declared) or []
    listed = re.findall(r"^\s*-\s*['\"]?([^'\"\s]+)", checkout.text("pnpm-workspace.yaml"), re.MULTILINE)
    manifests = [posixpath.normpath(f"{glob}/package.json") for glob in (*globs, *listed)]
    return [
        path.removesuffix("package.json")
        for path in checkout.files
        if "/" in path and any(fnmatchcase(path, each) and _is_as_deep(path, each) for each in manifests)
    ]


def _is_as_deep(path: str, glob: str) -> bool:
    return "**" in glob or path.count("/") == glob.count("/")


def _in_members(script: str, manager: str, program: str) -> str:
    if manager == "pnpm":
        return f"pnpm --recursive {'--no-bail ' * (script == 'test')}run {script}"
    if program == "yarn":
        return f"yarn workspaces foreach --all {'--topological-dev ' * (script == 'build')}run {script}"
    return f"npm run {script} --workspaces --if-present"


def _scripts(checkout: Checkout, folder: str) -> dict[str, str]:
    scripts = checkout.value(f"{folder}package.json", "scripts")
    return {name: str(text) for name, text in scripts.items()} if isinstance(scripts, dict) else {}


def _reached(scripts: dict[str, str], name: str) -> list[str]:
    """The text of a script, and of those that it starts."""
    names = [name]
    for each in names:
        called = (f"pre{each}", *re.findall(r"[\w:.-]+", scripts.get(each, "")))
        names += [word for word in dict.fromkeys(called) if word in scripts and word not in names]
    return [scripts[each] for each in names if each in scripts]


def _without_linters(scripts: dict[str, str]) -> dict[str, Any]:
    """A linter that runs first would hide every test's result, and `posttest` often needs the network."""
    before, steps = (_steps(scripts.get(name, "")) for name in ("pretest", "test"))
    kept_before, kept = ([step for step in each if not re.match(_LINTER, step)] for each in (before, steps))
    if not kept or (kept_before == before and kept[0] == steps[0] and "posttest" not in scripts):
        return {"test": "npm test"}
    spec = {"test": "npm test --ignore-scripts" if kept[0] == steps[0] else _as_command(kept)}
    return spec | ({"build": _as_command(kept_before)} if kept_before else {})


def _steps(script: str) -> list[str]:
    if re.search(r"""(["']).*&&.*\1|[(;]|\|\|""", script):
        return [script]  # not a plain chain
    return [step.strip() for step in script.split("&&") if step.strip()]


def _as_command(steps: list[str]) -> str:
    script = " && ".join(steps)
    return script if all(re.match(_CALL, step) for step in steps) else f"npx -c {shlex.quote(script)}"


def _needs_build(checkout: Checkout, folder: str, members: list[str]) -> bool:
    """Whether tests load files that the package's `build` script makes."""
    scripts, manifest = _scripts(checkout, folder), f"{folder}package.json"
    if "build" not in scripts or re.search(r"\bbuild\b(?!/)", "\n".join(_reached(scripts, "test"))):
        return False
    tracked = {path.removeprefix(folder).split("/")[0] for path in checkout.files if path.startswith(folder)}
    made = "|".join(name for name in _OUTPUT_FOLDERS if name not in tracked)
    if not made:
        return False
    if re.search(rf"\s['\"]?(\./)?({made})(/|\s|$)", scripts.get("test", "")):
        return True
    targets = [rf"(\.\.?/)+({made})(/.*?)?"]
    entries = f"{checkout.value(manifest, 'main')!r} {checkout.value(manifest, 'exports')!r}"
    if re.search(rf"'(\./)?({made})/", entries):
        name = checkout.value(manifest, "name")
        if any(name in (checkout.value(f"{each}package.json", "dependencies") or ()) for each in members):
            return True
        targets += [r"(\.\./)*\.\./?", re.escape(str(name))]
    loads = re.compile(rf"""(require\(|from |import\(?)\s*['"]({"|".join(targets)})['"]""")
    tests = [path for path in checkout.files if path.startswith(folder) and re.search(_TEST_FILE, path)]
    return any(loads.search(checkout.text(path)) for path in tests[:_FILES_READ])
