"""Read a step's script as a list of commands, each with its role and in a form that runs in the sandbox."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from lockstep.files import is_outside
from lockstep.init.checkout import Checkout, join, relative
from lockstep.init.ci import compose, launchers, linters, shell, task_runners, tools
from lockstep.init.ci.expressions import UNKNOWN, WORKSPACE
from lockstep.init.ci.notes import why_not_copied
from lockstep.init.ci.task_runners import Task
from lockstep.init.ci.tools import GO, NODE, PYTHON, RUST, Role, Tool

_MAX_DEPTH = 24
_MAX_STATEMENTS = 1000
_MAX_CHARACTERS = 4000
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_SETS_JOB_VARIABLE = re.compile(r"echo (.*?) *>> *\"?\$\{?(GITHUB|FORGEJO|GITEA)_ENV\b")
_OUTPUT_HANDLING = re.compile(r"( +(2>&1|\| *tee( -a)? \S+))+$")
_IGNORED_FAILURE = re.compile(r" *\|\| *(true|:|exit 0|echo .*)$")
_REPORTED_FAILURE = re.compile(r" *\|\| *(exit [1-9$].*|\w+=(\$\?|1)|[({].*exit [1-9].*)$", re.DOTALL)
_EXCLUSION = re.compile(r"(?i)(ignore|exclude|deselect|skip)[\w-]*[= ]\S+|\bnot \S+|!\S+")
_MEASURES = re.compile(r" (--?(test\.)?(fuzz|bench)|--benchmark-only|--codspeed)(=| |$)|^vitest bench\b")
_STARTS_SCRIPT = re.compile(r"(?:\w+=\S* )*(?:(?:python[\d.]*|node|bash|sh|pipx run) )?(\S+)")
_ALWAYS_SET = {"PWD", "HOME", "PATH"}
SHELL_LOGIC = "part of an `if`, a loop or a pipeline"


@dataclass(frozen=True)
class Command:
    """One thing that CI does."""

    text: str
    role: Role
    folder: str = "."
    language: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    problem: str = ""  # why it cannot go into a spec
    programs: tuple[str, ...] = ()  # the plain commands that it comes down to
    linters: tuple[str, ...] = ()
    formatters: tuple[str, ...] = ()
    # If set, a script that holds the original command cannot be used in its place.
    is_rewritten: bool = False


@dataclass
class Scope:
    """The state of the shell that reads a script."""

    folder: str = "."
    env: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)  # those that are not exported
    launcher: str = ""
    depth: int = 0

    def nested(self) -> "Scope":
        return replace(self, env=dict(self.env), variables=dict(self.variables), depth=self.depth + 1)


class ScriptReader:
    """Reads the scripts of one job, and follows them into the repository's own scripts and targets."""

    def __init__(self, root: Checkout) -> None:
        self._root = root
        self._statements = 0
        self.job_env: dict[str, str] = {}  # what a step has set for the later ones

    def read(self, script: str, scope: Scope) -> list[Command]:
        commands: list[Command] = []
        for statement in shell.statements(script):
            self._statements += 1
            is_too_long = self._statements > _MAX_STATEMENTS or len(statement) > _MAX_CHARACTERS
            if is_too_long or scope.depth > _MAX_DEPTH:
                return [*commands, Command(statement, Role.UNKNOWN, problem="too long or too deeply nested")]
            commands += self._statement(statement, scope)
        return commands

    def _statement(self, statement: str, scope: Scope) -> list[Command]:
        here = self._root.at(scope.folder)
        if statement.startswith("(") and statement.endswith(")"):
            return self.read(statement[1:-1], scope.nested())
        if formatter := re.search(r"(?:\$\(|`|^)(?:\S*/)?((gofmt|gofumpt|goimports) [^|)`\n]*)", statement):
            return list(self._program(shell.words(formatter[1]), [], "", scope))
        if re.search(r"(\$\(|`|^)go fmt\b", statement):  # It runs gofmt on the files of packages.
            return list(self._program(["gofmt", "-l", "-w", "."], [], "", scope))
        if condition := shell.file_condition(statement):
            return self.read(condition[1], scope) if here.has(condition[0]) else []
        statement = (
            _REPORTED_FAILURE.sub("", statement) if "||" in statement.partition("\n")[0] else statement
        )
        if shell.is_block(statement):
            inner = self.read(shell.inside_block(statement), scope.nested())
            return [
                replace(
                    each, problem=SHELL_LOGIC if each.role is Role.SERVICE else each.problem or SHELL_LOGIC
                )
                for each in inner
            ]
        known = {"GITHUB_WORKSPACE": WORKSPACE, **scope.env, **scope.variables}
        if re.match(r"export |echo .*_ENV", statement):
            folder = WORKSPACE + f"/{scope.folder}".removesuffix("/.")
            statement = re.sub(r"\$\(pwd\)|\$PWD\b|\$\{PWD\}", lambda _: folder, statement)
            statement = re.sub(r"\$\{?PYTHONPATH\}?:|:\$\{?PYTHONPATH\}?", "", statement)
        statement = _OUTPUT_HANDLING.sub("", shell.expand(statement, known))
        if exported := _SETS_JOB_VARIABLE.match(statement):
            self.job_env |= _assignments([exported[1]])
            return []
        if re.search(r">> *\"?\$\{?(GITHUB|FORGEJO|GITEA)_", statement):
            return []
        words = shell.words(_IGNORED_FAILURE.sub("", statement))
        commands = self._words(words, scope)
        may_fail = _IGNORED_FAILURE.search(statement) or "--exit-zero" in words
        return allowed_to_fail(commands) if may_fail else commands

    def _words(self, words: list[str], scope: Scope) -> list[Command]:
        if all(map(_ASSIGNMENT.fullmatch, words)):
            scope.variables |= _assignments(words)
        elif words[0] == "local":
            scope.variables |= _assignments(words[1:])
        elif words[0] == "export":
            scope.env |= _assignments(words[1:])
        elif words[0] in ("cd", "pushd"):
            target = shell.unquote(words[-1])
            # A script that goes to its own folder, or to the root, is nearly always started there.
            if "dirname" not in target and "rev-parse" not in target:
                scope.variables["OLDPWD"], scope.folder = scope.folder, _moved(scope, target)
        elif words[0] == "popd":
            scope.folder = _moved(scope, "-")
        else:
            return self._launched(launchers.unwrap(words), scope)
        return []

    def _launched(self, launch: launchers.Launch, scope: Scope) -> list[Command]:
        """Read a command from which launchers such as `sudo`, `npx` and `uv run` have been taken off."""
        if not launch.words:
            return []
        inner = scope.nested()
        inner.folder = _moved(scope, launch.folder)
        inner.launcher = launch.launcher or scope.launcher
        words = [word.replace(WORKSPACE, relative(".", inner.folder)) for word in launch.words]
        commands = [each for install in launch.installs for each in self.read(install, inner.nested())]
        commands += self._started(words, launch.assignments, inner)
        if launch.is_root:
            commands = [_as_root(each) for each in commands]
        return (
            [replace(each, is_rewritten=True) for each in commands] if launch.is_required_change else commands
        )

    def _started(self, words: list[str], assignments: list[str], scope: Scope) -> Iterator[Command]:
        here = self._root.at(scope.folder)
        env = scope.env | _assignments(assignments)
        for runner, variable in (("tox", "TOXENV"), ("tox", "TOX_ENV"), ("nox", "NOXSESSION")):
            if words[0] == runner and env.get(variable) and not {"-e", "-s", "--session"} & set(words):
                words = [*words, "-e", shlex.quote(env[variable])]
        if words[0] in ("bash", "sh") and words[1:2] == ["-c"] and len(words) > 2:
            yield from self.read(shell.unquote(words[2]), scope)
        elif words[0] in ("pre-commit", "prek") and words[1:2] != ["install"] and "--version" not in words:
            yield from self._hooks(words[1:], env, scope)
        elif commands := self._in_own_container(words, scope):
            yield from commands
        elif task := task_runners.look_up(words, here):
            yield from self._task(task, words, assignments, scope)
        elif words[0] in ("yarn", "pnpm", "bun") and _is_node_program(
            rest := words[1 + ("run" in words[1:2]) :]
        ):
            yield from self._started(rest, assignments, replace(scope, launcher=words[0]))
        else:
            yield from self._program(words, assignments, scope.launcher, scope)

    def _in_own_container(self, words: list[str], scope: Scope) -> list[Command]:
        """Return the tests, checks or migrations of `docker compose run`, after the servers that they use."""
        if not {"run", "exec"} & set(words):
            return []
        invocation = compose.read(words, self._root.at(scope.folder), scope.env)
        if not invocation or invocation.verb not in ("run", "exec") or not invocation.arguments:
            return []
        name, *command = invocation.arguments
        service = invocation.services.get(name)
        if not service or service.folder is None:
            return []
        env = {**service.container.env, **invocation.env}
        found = self.read(" ".join(command), Scope(service.folder, env, depth=scope.depth + 1))
        if not any(each.role in (Role.TEST, Role.CHECK, Role.MIGRATE) for each in found):
            return []
        text = " ".join(words)
        servers = Command(text, Role.SERVICE, scope.folder, env=dict(scope.env), programs=(text,))
        return [servers, *(replace(each, is_rewritten=True) for each in found)]

    def _hooks(self, arguments: list[str], env: Mapping[str, str], scope: Scope) -> Iterator[Command]:
        skipped = shell.take_option(arguments, "--skip") + re.split(r"\s*,\s*", env.get("SKIP", ""))
        for name, script in linters.hooks(self._root, arguments):
            if name in skipped:
                continue
            found = self.read(script or "", replace(scope.nested(), folder="."))
            if any(each.role is Role.CHECK for each in found):
                kept = (each for each in found if each.role in (Role.CHECK, Role.INSTALL))
                yield from (replace(each, is_rewritten=True) for each in kept)
            else:
                reason = "a pre-commit hook with no plain command; pre-commit itself needs the network"
                yield Command(name, Role.LEFT_OUT, problem=reason)

    def _program(
        self, words: list[str], assignments: list[str], launcher: str, scope: Scope
    ) -> Iterator[Command]:
        tool = tools.identify(" ".join(words))
        if tool.role is Role.NOISE:
            return
        if tool.name == "tsc" and not re.search("(?i)--noemit", " ".join(words)) and self._emits(scope):
            tool = Tool(Role.BUILD, NODE)
        if tool.role is Role.TEST and tools.is_end_to_end(_EXCLUSION.sub("", " ".join(words))):
            tool = Tool(Role.LEFT_OUT, reason=tools.BROWSER)
        elif tool.role is Role.TEST and _MEASURES.search(" ".join(words)):
            tool = Tool(Role.LEFT_OUT, reason=tools.MEASURES_SPEED)
        adapted = words
        if tool.role is Role.CHECK:
            adapted = linters.as_check(words, tool.name)
        elif tool.role is Role.TEST:
            adapted = launchers.as_suite(words, tool.language)
        # In a package's script, its programs are on PATH. Outside it they need `npx` or the like.
        needs_launcher = tool.role is not Role.INSTALL and not re.match(
            r"node$|bun$|npm$|pnpm$|yarn$|.*/", words[0]
        )
        is_node = tool.language == NODE or (tool.role is Role.UNKNOWN and launcher)
        start = [*assignments, *([launcher] if launcher and needs_launcher and is_node else [])]
        formatter = linters.formatter_for(adapted, tool.name)
        if adapted[0] == "mkdir" and "-p" not in adapted:  # a backtest runs `setup` more than once
            adapted = words = ["mkdir", "-p", *words[1:]]
        text = " ".join([*start, *adapted])
        is_piped = tool.role in (Role.TEST, Role.INSTALL) and bool({"|", "||", "&"} & set(words))
        # A script that only measures coverage as well still works as it is.
        must_be_adapted = (
            tool.role is Role.CHECK or tool.language in (GO, RUST) or launchers.without_shards(words) != words
        )
        yield Command(
            text,
            tool.role,
            scope.folder,
            tool.language,
            dict(scope.env),
            problem=tool.reason or _problem(text, scope) or (SHELL_LOGIC if is_piped else ""),
            programs=(" ".join(adapted),),
            linters=(tool.name,) if tool.name else (),
            formatters=(" ".join([*start, *formatter]),) if formatter else (),
            is_rewritten=adapted != words and must_be_adapted,
        )

    def _emits(self, scope: Scope) -> bool:
        """Return whether a plain `tsc` writes files here."""
        return not re.search(r'"noEmit": *true', self._root.at(scope.folder).text("tsconfig.json"))

    def _task(self, task: Task, words: list[str], assignments: list[str], scope: Scope) -> list[Command]:
        """Return the task as one command if it does one kind of thing, and otherwise its own commands."""
        inner = replace(scope.nested(), folder=task.folder, launcher=task.launcher)
        inner.env |= _assignments(assignments)
        inner.variables = {"@": task.arguments, "*": task.arguments}
        parts = self.read(task.script, inner)
        by_name = tools.identify_by_name(task.name, task.language)
        needs_launcher = words[0] in ("turbo", "nx", "lerna")
        kept = launchers.without_coverage(launchers.without_shards(words))
        text = " ".join([*assignments, *([scope.launcher or "npx"] if needs_launcher else []), *kept])
        whole = Command(
            text,
            by_name.role,
            scope.folder,
            next((each.language for each in parts if each.language), task.language),
            dict(scope.env),
            problem=by_name.reason or _problem(text, scope),
            programs=tuple(program for each in parts for program in each.programs) or (" ".join(kept),),
            linters=tuple(name for each in parts for name in each.linters)
            or (task.name,) * bool(by_name.name),
        )
        if "venv" in task.name:  # lockstep makes the virtualenv, so only what is installed into it matters
            return [each for each in parts if each.role is Role.INSTALL]
        if by_name.role is Role.LEFT_OUT:
            return [whole]
        if kept != words:
            return self._task(
                task_runners.look_up(kept, self._root.at(scope.folder)) or task, kept, assignments, scope
            )
        return _whole_or_parts(whole, parts, task)


def _whole_or_parts(whole: Command, parts: list[Command], task: Task) -> list[Command]:
    """Choose between a task's own short command and the commands in its script."""
    roles = {each.role for each in parts}
    if roles <= {Role.UNKNOWN}:
        if not task.runs_in_sandbox:
            return [replace(whole, problem="its own commands could not be worked out", is_rewritten=True)]
        if whole.role is Role.UNKNOWN and any(each.problem for each in parts):
            return [replace(whole, problem="its own commands could not be worked out")]
        return [whole] if parts or not task.script.strip() or whole.role is not Role.UNKNOWN else []
    main = [role for role in (Role.TEST, Role.CHECK, Role.MIGRATE, Role.BUILD, Role.PREPARE) if role in roles]
    is_mixed = {Role.TEST, Role.CHECK} <= roles or roles & {
        Role.INSTALL,
        Role.SYSTEM,
        Role.SERVICE,
        Role.LEFT_OUT,
    }
    languages = {each.language for each in parts if each.role in (Role.TEST, Role.CHECK)}
    is_usable = task.runs_in_sandbox and not whole.problem and not any(each.is_rewritten for each in parts)
    if not is_usable or is_mixed or len(languages) > 1:
        return [replace(each, is_rewritten=each.is_rewritten or not task.runs_in_sandbox) for each in parts]
    if whole.role in (Role.BUILD, Role.MIGRATE) and main[0] is Role.PREPARE:
        return [whole]
    leading = [each for each in parts if each.role is main[0]]
    is_elsewhere = whole.folder != leading[0].folder and main[0] in (Role.TEST, Role.CHECK)
    if is_elsewhere and not task.launcher and not any(each.problem for each in parts):
        return parts  # they belong to the project in that folder
    formatters = (
        in_folder(formatter, each.folder, whole.folder)
        for each in parts
        if not each.problem
        for formatter in each.formatters
    )
    return [
        replace(
            whole, role=main[0], language=leading[0].language or whole.language, formatters=tuple(formatters)
        )
    ]


def runs_own_script(command: Command, root: Checkout) -> bool:
    """Return whether a command starts a script that is in the repository."""
    found = _STARTS_SCRIPT.match(command.text)
    return bool(found and root.at(command.folder).has(found[1]))


def allowed_to_fail(commands: list[Command]) -> list[Command]:
    """Mark commands whose failure CI ignores. Its tests are still the project's tests."""
    reason = "allowed to fail in CI"
    return [
        each if each.role is Role.TEST else replace(each, problem=each.problem or reason) for each in commands
    ]


def in_folder(command: str, folder: str, start: str) -> str:
    """Return a command that runs in `folder` when it is started in `start`."""
    return command if folder == start else f"(cd {shlex.quote(relative(folder, start))} && {command})"


def _is_node_program(words: list[str]) -> bool:
    if not words or words[0] in ("test", "install", "add", "build"):
        return False
    tool = tools.identify(" ".join(words))
    return words[0] in ("turbo", "nx", "lerna") or tool.language == NODE or tool.reason == tools.BROWSER


def _as_root(command: Command) -> Command:
    """Keep `sudo` for system packages, drop it for other installs, and refuse it elsewhere."""
    if command.role is Role.SYSTEM:
        return replace(command, text=f"sudo {command.text}")
    if command.role is Role.SERVICE or (command.role is Role.INSTALL and command.language in (PYTHON, NODE)):
        return command
    return replace(command, problem=command.problem or "needs root", is_rewritten=True)


def _assignments(words: list[str]) -> dict[str, str]:
    """Return the variables that these words set. A value that the shell would compute is unknown."""
    values = {}
    for word in words:
        if found := _ASSIGNMENT.fullmatch(shell.unquote(word)):
            is_computed = re.search(r"[$`]", re.sub(r"'[^']*'", "", word))
            values[found[1]] = UNKNOWN if is_computed else found[2]
    return values


def _moved(scope: Scope, target: str) -> str:
    if target == "-":
        return scope.variables.get("OLDPWD", scope.folder)
    return join(".", target.replace(WORKSPACE, ".")) if WORKSPACE in target else join(scope.folder, target)


def _problem(text: str, scope: Scope) -> str:
    if reason := why_not_copied(f"{text} {scope.folder}"):
        return reason
    if is_outside(scope.folder) or re.search(r"[$~*\\]", scope.folder):
        return "runs in a folder that is not in the repository"
    for name in sorted(shell.variables_in(text) - _ALWAYS_SET):
        if name not in scope.env or why_not_copied(scope.env[name]):
            return "uses a variable that only CI sets"
    return ""
