"""Work out the spec for a Node package from its lock file and its scripts."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from lockstep_runtime.languages.language import Checkout, Detection
from lockstep_runtime.languages.subfolders import member_folders, version_file, workspace_above

SETUP_NODE = "actions/setup-node@820762786026740c76f36085b0efc47a31fe5020"
ANY_BUN = "(command -v bun || npm install --global bun)"
_VERSION_FILES = {".nvmrc": r"\S", ".node-version": r"\S", ".tool-versions": r"^node(js)?\s"}
_VERSION_IN_MANIFEST = {"package.json": r'"(volta|engines)"\s*:\s*\{[^{}]*"node"\s*:\s*"[^"]'}
_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    "--test-reporter=junit --test-reporter-destination=junit.xml"
)
_NO_REPORT = (
    "Have `npm test` write JUnit XML and name it in `reports`; with exit codes alone a proof is weak."
)
_COREPACK = "npm install --global corepack && corepack enable"
_PNPM_FOR_LOCK = {"5": 7, "6": 8, "9": 10}
_KNOWN_RUNNER = r"\b(jest|vitest|mocha|jasmine|ava|tape?|react-scripts|bun test)\b|\s--test\b"
_TASK_RUNNER = r"\b(turbo|nx)\s"
_NODE_TEST = r"\b(node|tsx)\b[^&;|]*\s--test(\s|$)"
_CALL = r"(?:npm|pnpm|yarn|bun(?= run))(?: -\S+)*(?: run(?:-script)?)?(?: -\S+)* ([\w:.-]+)"
_LINTER = (
    r"(npx )?(eslint|tslint|oxlint|prettier|biome|standard|semistandard|xo|jshint|dprint)\b"
    rf"|(?=.* \S*(lint|format|fmt|prettier)\S*$){_CALL}$"
)
_OUTPUT_FOLDERS = ("dist", "build", "lib", "out", "cjs", "esm")
_TEST_FILE = r"(^|/)(tests?|__tests__)[/.].*[jt]sx?$|\.(test|spec)\.[cm]?[jt]sx?$"
_FILES_READ = 200


def examine(checkout: Checkout) -> Iterator[Detection]:
    """Yield the package's setup, Node version, and build and test commands."""
    # A workspace's member has no lock file of its own, and is installed with the others.
    root, way_up = workspace_above(checkout, _members) or (checkout, "")
    manager, setup = _install(root)
    setup = f"cd {way_up.rstrip('/')} && {{ {setup}; }}" if way_up else setup
    yield Detection(name=f"Node with {manager}", spec={"setup": setup})
    if version := _version(checkout):
        yield Detection(
            spec={"before": [{"uses": SETUP_NODE, "with": version | {"package-manager-cache": False}}]}
        )

    members = _members(checkout)
    scripts = _scripts(checkout, "")
    program = _script_runner(root, manager)
    has_script = "no test specified" not in scripts.get("test", "no test specified")
    has_member_script = any("test" in _scripts(checkout, member) for member in members)
    if has_script:
        spec = {"test": "yarn test"} if program == "yarn" else _without_linters(scripts, program)
    elif command := _task_runner_command(checkout, program):
        spec = {"test": command}
    elif has_member_script:
        spec = {"test": _in_members("test", manager, program)}
    elif program == "bun":
        yield Detection(spec={"test": "bun test"})
        return
    else:
        yield Detection(spec={"test": f"node --test {_REPORTERS}", "reports": "junit.xml"})
        return

    folders = ["", *members]
    commands = {folder: "\n".join(_reached(_scripts(checkout, folder), "test")) for folder in folders}
    if re.search(_TASK_RUNNER, f"{spec['test']}\n{commands['']}"):
        yield Detection(spec=spec)  # It builds what each package's tests need.
        return
    unbuilt = [folder for folder in folders if _needs_build(checkout, folder, members)]
    if unbuilt and "build" not in spec and not re.search(r"\bbuild\b", commands[""]):
        has_root_build = "build" in scripts
        spec["build"] = f"{program} run build" if has_root_build else _in_members("build", manager, program)
    all_commands = "\n".join(commands.values())
    yield Detection(spec=spec, note="" if re.search(_KNOWN_RUNNER, all_commands) else _NO_REPORT)

    # Node's own runner does not load lockstep's reporter, so it is told to write a report.
    writers = [folder for folder in folders if re.search(_NODE_TEST, commands[folder])]
    if writers and "--test-reporter" not in all_commands:
        globs = sorted({re.sub(r"[^/]+/$", "*/", folder) + "junit.xml" for folder in writers})
        reports = globs[0] if len(globs) == 1 else globs
        yield Detection(spec={"reports": reports, "env": {"NODE_OPTIONS": _REPORTERS}})


def _version(checkout: Checkout) -> dict[str, Any] | None:
    """Return the inputs that tell `setup-node` which file holds the Node version, or None."""
    file = version_file(checkout, _VERSION_FILES) or version_file(checkout, _VERSION_IN_MANIFEST)
    return {"node-version-file": file} if file else None


def _install(checkout: Checkout) -> tuple[str, str]:
    """Return the package manager's name and the command that installs the dependencies."""
    pinned = str(checkout.value("package.json", "packageManager")).partition("@")[0]
    is_pnpm_locked = "pnpm-lock.yaml" in checkout.files
    is_bun_locked = not {"bun.lock", "bun.lockb"}.isdisjoint(checkout.files)
    if pinned == "bun" or (is_bun_locked and pinned not in ("npm", "pnpm", "yarn")):
        return (
            "Bun",
            f"{_install_bun(checkout)} && bun install{' --frozen-lockfile' if is_bun_locked else ''}",
        )
    if pinned == "pnpm" or is_pnpm_locked:
        lock = re.match(r"lockfileVersion: \D?(\d+)", checkout.text("pnpm-lock.yaml"))
        version = _PNPM_FOR_LOCK.get(lock[1] if lock else "9", "latest")
        install_pnpm = _COREPACK if pinned == "pnpm" else f"npm install --global pnpm@{version}"
        flag = " --frozen-lockfile" if is_pnpm_locked else ""
        return "pnpm", f"{install_pnpm} && pnpm install{flag}"
    if pinned == "yarn" or "yarn.lock" in checkout.files:
        return "Yarn", f"{_COREPACK} && yarn install"
    install = "npm ci" if "package-lock.json" in checkout.files else "npm install"
    # Since version 7, npm refuses peer dependencies that many projects have lived with for years.
    return "npm", f"{install} || {install} --legacy-peer-deps"


def _install_bun(checkout: Checkout) -> str:
    declared = f"{checkout.value('package.json', 'packageManager')}\nbun@{checkout.text('.bun-version')}"
    declared += f"\n{checkout.text('.tool-versions')}"
    if version := re.search(r"(?m)^bun(?:@v?| +)(\d+(\.\d+)*)", declared):
        return f"npm install --global bun@{version[1]}"
    return ANY_BUN


def _script_runner(checkout: Checkout, manager: str) -> str:
    """Return the program that runs the package's scripts."""
    if manager == "Bun":
        return "bun"
    # Only Yarn itself can start a program that Plug'n'Play keeps in an archive.
    return "yarn" if manager == "Yarn" and _is_modern_yarn(checkout) else "npm"


def _task_runner_command(checkout: Checkout, program: str) -> str | None:
    """Return the command with which Turborepo or Nx tests every package, or None if neither is set up."""
    start = {"npm": "npx", "bun": "bunx"}.get(program, program)
    # turbo.json may hold comments, so it is searched as text.
    if re.search(r'"test"\s*:', checkout.text("turbo.json") + checkout.text("turbo.jsonc")):
        return f"{start} turbo run test"
    return f"{start} nx run-many --target=test --all" if "nx.json" in checkout.files else None


def _is_modern_yarn(checkout: Checkout) -> bool:
    is_pinned = re.match(r"yarn@(?!1\.)", str(checkout.value("package.json", "packageManager")))
    return bool(is_pinned) or "\n__metadata:" in checkout.text("yarn.lock")


def _members(checkout: Checkout) -> list[str]:
    """Return the folders of a workspace's packages, each with a trailing slash."""
    declared = checkout.value("package.json", "workspaces")
    globs = (declared.get("packages") if isinstance(declared, dict) else declared) or []
    listed = re.findall(r"^\s*-\s*['\"]?([^'\"\s]+)", checkout.text("pnpm-workspace.yaml"), re.MULTILINE)
    return member_folders(checkout, [*globs, *listed], "package.json")


def _in_members(script: str, manager: str, program: str) -> str:
    """Return the command that runs `script` in every package of the workspace."""
    if manager == "pnpm":
        flag = "--no-bail " if script == "test" else ""
        return f"pnpm --recursive {flag}run {script}"
    if program == "bun":
        return f"bun run --filter '*' {script}"
    if program == "yarn":
        flag = "--topological-dev " if script == "build" else ""
        return f"yarn workspaces foreach --all {flag}run {script}"
    return f"npm run {script} --workspaces --if-present"


def _scripts(checkout: Checkout, folder: str) -> dict[str, str]:
    scripts = checkout.value(f"{folder}package.json", "scripts")
    return {name: str(text) for name, text in scripts.items()} if isinstance(scripts, dict) else {}


def _reached(scripts: dict[str, str], name: str) -> list[str]:
    """Return the text of the script `name` and of every script that it starts."""
    names = [name]
    for each in names:
        called = (f"pre{each}", *re.findall(r"[\w:.-]+", scripts.get(each, "")))
        names += [word for word in dict.fromkeys(called) if word in scripts and word not in names]
    return [scripts[each] for each in names if each in scripts]


def _without_linters(scripts: dict[str, str], program: str) -> dict[str, Any]:
    """Return `test` and `build` commands that skip linters and `posttest`.

    A linter that runs first would hide every test's result, and `posttest` often needs the network.
    """
    before = _steps(scripts.get("pretest", ""))
    steps = _steps(scripts.get("test", ""))
    kept_before = [step for step in before if not re.match(_LINTER, step)]
    kept = [step for step in steps if not re.match(_LINTER, step)]
    if not kept or (kept_before == before and kept[0] == steps[0] and "posttest" not in scripts):
        return {"test": "bun run test" if program == "bun" else "npm test"}  # `bun test` ignores the script.
    runs_script = kept[0] == steps[0] and program == "npm"
    spec = {"test": "npm test --ignore-scripts" if runs_script else _as_command(kept, program)}
    return spec | ({"build": _as_command(kept_before, program)} if kept_before else {})


def _steps(script: str) -> list[str]:
    if re.search(r"""(["']).*&&.*\1|[(;]|\|\|""", script):
        return [script]  # not a plain chain
    return [step.strip() for step in script.split("&&") if step.strip()]


def _as_command(steps: list[str], program: str) -> str:
    script = " && ".join(steps)
    if all(re.match(rf"{_CALL}|bun\s", step) for step in steps):
        return script
    if program == "bun":
        return f'export PATH="$PWD/node_modules/.bin:$PATH"; {script}'
    return f"npx -c {shlex.quote(script)}"


def _needs_build(checkout: Checkout, folder: str, members: list[str]) -> bool:
    """Return whether the tests load files that the package's `build` script makes."""
    scripts = _scripts(checkout, folder)
    manifest = f"{folder}package.json"
    if "build" not in scripts or re.search(r"\bbuild\b(?!/)", "\n".join(_reached(scripts, "test"))):
        return False
    tracked = {path.removeprefix(folder).split("/")[0] for path in checkout.files if path.startswith(folder)}
    output_folders = "|".join(name for name in _OUTPUT_FOLDERS if name not in tracked)
    if not output_folders:
        return False
    if re.search(rf"\s['\"]?(\./)?({output_folders})(/|\s|$)", scripts.get("test", "")):
        return True
    targets = [rf"(\.\.?/)+({output_folders})(/.*?)?"]
    entries = f"{checkout.value(manifest, 'main')!r} {checkout.value(manifest, 'exports')!r}"
    if re.search(rf"'(\./)?({output_folders})/", entries):
        name = checkout.value(manifest, "name")
        if any(name in (checkout.value(f"{each}package.json", "dependencies") or ()) for each in members):
            return True
        targets += [r"(\.\./)*\.\./?", re.escape(str(name))]
    loads = re.compile(rf"""(require\(|from |import\(?)\s*['"]({"|".join(targets)})['"]""")
    tests = [path for path in checkout.files if path.startswith(folder) and re.search(_TEST_FILE, path)]
    return any(loads.search(checkout.text(path)) for path in tests[:_FILES_READ])
