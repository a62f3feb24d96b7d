"""Every key of a spec, a strategy and a policy. The validator and the JSON Schema both come from here."""

import functools
import re
from typing import Literal, get_args

from lockstep.diagnostics import Log
from lockstep.spec import shapes, yaml_reader
from lockstep.spec import text_types as w
from lockstep.spec.shapes import Choice, Either, Flag, Keys, Many, Named, Number, Registered, Schema, Table
from lockstep.spec.yaml_reader import Node
from lockstep_runtime import engines
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.outputs import OUTPUTS
from lockstep_runtime.plan import LIMITS, Context, Effort, Network
from lockstep_runtime.proof.goals import GOALS
from lockstep_runtime.provider_kinds import ProviderKind
from lockstep_runtime.record import ProofLevel, Status
from lockstep_runtime.servers import SERVERS
from lockstep_runtime.triggers import TRIGGERS

VERSION = 1
Kind = Literal["spec", "strategy", "policy"]

_COUNT = Number(whole=True)
_DOLLARS = Number(zero=True)
_OUTPUT = Registered("an output", OUTPUTS.keys)
_CONTEXT = Choice("a kind of context", *get_args(Context))
_EFFORT = Choice("an effort", *get_args(Effort))
_NETWORK = Choice("a network", *get_args(Network))
_PROVIDER_KIND = Choice("a kind of provider", *get_args(ProviderKind))
# The keys that `deny-keys` may list. Each could replace the runtime, or send the code or the model key
# to another address.
DENIABLE = (
    *("runtime", "provider", "engine", "runs-on", "write-runs-on", "container", "container.env"),
    *(
        "container.options",
        "container.volumes",
        "services",
        "before",
        "before.run",
        "setup",
        "mcp",
        "sandbox",
        "after",
    ),
)


def _is_table(value: object) -> bool:
    return isinstance(value, dict)


def _is_false(value: object) -> bool:
    return isinstance(value, str) and shapes.FLAGS.get(value.lower()) is False


def _is_flag(value: object) -> bool:
    return isinstance(value, str) and value.lower() in shapes.FLAGS


def _is_remote_server(value: object) -> bool:
    return isinstance(value, dict) and ("url" in value or ("secret" in value and "command" not in value))


def _is_bare_word(value: object) -> bool:
    return isinstance(value, str) and value.strip().isalpha()


_LIMITS = Table(
    {
        key: (Number(whole=isinstance(limit.floor, int), zero=limit.zero), limit.about)
        for key, limit in LIMITS.items()
    }
)
_TICKETS: Keys = {
    "label": (w.LABEL, "Only issues with this label get a run."),
    "idle-days": (
        Number(whole=True, zero=True),
        "Only issues with no activity for this many days get a run.",
    ),
    "max": (Number(whole=True, most=100), "One sweep starts this many runs at most."),
}
_TRIGGER_VALUES: dict[str, shapes.Shape] = {
    "flag": Flag(),
    "label": Either(_is_false, Flag(), w.TRIGGER_LABEL),
    "schedules": Either(_is_false, Flag(), Many(w.CRON, empty=False, commas=True)),
    "command": Either(_is_false, Flag(), w.SLASH_COMMAND),
    "workflows": Either(_is_false, Flag(), Many(w.WORKFLOW, empty=False)),
    "paths": Either(_is_flag, Flag(), Many(w.GLOB, empty=False)),
    "tags": Either(_is_flag, Flag(), Many(w.TAG, empty=False)),
    "tickets": Either(_is_flag, Flag(), Table(_TICKETS)),
}
_INPUT: Keys = {
    "description": (w.PLAIN_LINE, "What to give."),
    "default": (w.PLAIN_LINE, "If it may be left out."),
}
_INPUTS = Either(_is_table, Named(w.INPUT, Either(_is_table, Table(_INPUT), w.PLAIN_LINE)), Many(w.INPUT))
_TRIGGERS = Table(
    {
        **{trigger.key: (_TRIGGER_VALUES[trigger.takes], trigger.about) for trigger in TRIGGERS},
        "authors": (Many(w.LOGIN), "Only these people or bots start a run."),
        "inputs": (_INPUTS, "What to ask whoever starts it by hand: each name with its description."),
    }
)
_FLAGS = (trigger.key for trigger in TRIGGERS if trigger.takes == "flag" or trigger.when_true)
_BARE_TRIGGERS = Many(Choice("a trigger that needs no value", *_FLAGS), empty=False)
_WRITE = Either(
    _is_bare_word,
    Choice("a kind of file", "none", "tests", "source", "code", "any"),
    Many(w.WRITABLE, empty=False),
)
_STAGE = Table(
    {
        "name": (w.NAME, "What logs and records call the stage."),
        "prompt": (w.TEXT, "What the model is asked to do."),
        "write": (_WRITE, "The files that it may change: none, tests, source, code (both), any, or globs."),
        "until": (Choice("a check", *GOALS), "What must hold when the model stops."),
        "change": (Choice("a choice", "required", "optional"), "With `optional`, no change is a success."),
        "repeat": (_COUNT, "How many runs of the suite must all pass."),
        "model": (w.MODEL, "A model for this stage alone."),
        "effort": (_EFFORT, "An effort for this stage alone."),
        "tools": (Many(w.TOOL), "Offer only these tools."),
        "checks": (Many(w.COMMAND, commas=True), "Commands that must pass, such as a linter."),
    },
    required=("prompt",),
)
_SERVER_TOOLS: Keys = {"tools": (Many(w.SERVER_TOOL, empty=False), "The tools that the model may call.")}
_SANDBOXED_SERVER = Table(
    {
        "command": (w.COMMAND, "Starts the server, in the sandbox."),
        **_SERVER_TOOLS,
        "env": (Named(w.VARIABLE, w.LITERAL), "Plain variables."),
    },
    required=("command", "tools"),
    misplaced={"secret": "remove it; a server in the sandbox gets no secret, and only one with a `url` does"},
)
_REMOTE_SERVER = Table(
    {
        "url": (w.URL, "The address of a remote server that speaks streamable HTTP."),
        "secret": (w.SECRET, "The secret that is sent to the server as a bearer token."),
        **_SERVER_TOOLS,
    },
    required=("url", "tools"),
    misplaced=dict.fromkeys(
        ["command", "env"], "remove it; lockstep does not start a server that has a `url`"
    )
    | dict.fromkeys(["headers", "token"], "store the token as a secret, and name it under `secret`"),
)
_MCP_SERVER = Either(_is_remote_server, _REMOTE_SERVER, _SANDBOXED_SERVER)
_PRICE = Table(
    {
        "input": (_DOLLARS, "US dollars per million input tokens."),
        "output": (_DOLLARS, "US dollars per million output tokens."),
        "cache-read": (_DOLLARS, "Per million tokens read from the cache."),
        "cache-write": (_DOLLARS, "Per million tokens written to the cache."),
        "context-tokens": (_COUNT, "The size of the model's context."),
        "output-tokens": (_COUNT, "The longest reply to ask for."),
    },
    required=("input", "output"),
)
_PROVIDER = Table(
    {
        "kind": (_PROVIDER_KIND, "Who serves the model."),
        "url": (w.URL, "azure, compatible, openai-compatible: the endpoint's address."),
        "secret": (w.SECRET, "The secret that holds the key, where there is one."),
        "region": (w.SETTING, "bedrock, vertex: the region."),
        "role": (w.SETTING, "bedrock: the IAM role that the job assumes."),
        "project": (w.SETTING, "vertex: the project."),
        "identity-provider": (w.SETTING, "vertex: the workload identity provider's full name."),
        "service-account": (w.SETTING, "vertex, anthropic: the account that the job acts as."),
        "federation-rule": (w.SETTING, "anthropic: the rule that trades the job's identity for a token."),
        "organization": (w.SETTING, "anthropic: the organisation of that rule."),
        "workspace": (w.SETTING, "anthropic: the workspace, for a key or a rule that spans several."),
        "prices": (Named(w.MODEL, _PRICE), "Prices of models that lockstep does not know."),
    }
)
_LOGIN: Keys = {"username": (w.LINE, "The user."), "password": (w.LINE, "A `secrets.` expression.")}
_CONTAINER_KEYS = Table(
    {
        "image": (w.LINE, "The image."),
        "credentials": (Table(_LOGIN, required=tuple(_LOGIN)), "The registry's login."),
        "env": (Named(w.VARIABLE, w.VERBATIM), "The container's variables."),
        "ports": (Many(w.LINE), "Ports to publish."),
        "volumes": (Many(w.LINE), "Volumes to mount."),
        "options": (w.TEXT, "Further flags for `docker create`."),
    },
    required=("image",),
)
_CONTAINER = Either(_is_table, _CONTAINER_KEYS, w.LINE)
_EXTENSIONS = [name for server in SERVERS.values() for name in server.extensions]
_SANDBOXED_SERVICE = Table(
    {
        "use": (Choice("a server", *SERVERS), "A server that lockstep knows how to start."),
        "command": (w.COMMAND, "Starts the service, in the sandbox, from the repository's root."),
        "port": (Number(whole=True, most=65535), "The port that it listens on."),
        "env": (Named(w.VARIABLE, w.LITERAL), "Plain variables. With `use`, those of the usual image."),
        "extensions": (Many(Choice("an extension", *_EXTENSIONS)), "PostgreSQL extensions to install."),
        "wait-seconds": (Number(), "How long it may take to start. The default is 60."),
    },
    misplaced={"ports": "write one `port`; `ports` goes with `image`"}
    | dict.fromkeys(["credentials", "volumes", "options"], "remove it; it goes with `image`"),
)
_SERVICE = Either(
    lambda value: isinstance(value, str) or "image" in (value or ()), _CONTAINER, _SANDBOXED_SERVICE
)
_STEP = Table(
    {
        "name": (w.LINE, "The step's title."),
        "uses": (w.ACTION, "An action, pinned to a commit."),
        "with": (Named(w.IDENTIFIER, w.VERBATIM), "The action's inputs."),
        "run": (w.SCRIPT, "A script."),
        "shell": (w.LINE, "The script's shell."),
        "working-directory": (w.LINE, "The script's folder."),
        "env": (Named(w.VARIABLE, w.VERBATIM), "The step's variables."),
    },
    misplaced=dict.fromkeys(["if", "id"], "remove it; every step runs, and none reads another's outputs"),
)
_SANDBOX = Table(
    {
        "network": (_NETWORK, "What commands can reach."),
        "read": (Many(w.READABLE), "Further paths that they can read, such as ~/.m2."),
        "branch-setup": (Flag(), "Whether another branch's own `setup` runs, here, or the default branch's."),
        "hosts": (Many(w.HOST), "The only hosts that they can reach, through a proxy."),
    }
)
_ENGINE = Either(
    _is_table,
    Table(
        {"command": (w.COMMAND, "Reads the prompt, and prints the closing message.")}, required=("command",)
    ),
    Registered("an engine", engines.names_in_specs),
)
_IDENTITY = Table(
    {
        "app-id": (w.SETTING, "A GitHub App's client id."),
        "key-secret": (w.SECRET, "The secret that holds the App's private key."),
        "token-secret": (w.SECRET, "The secret that holds a bot account's token."),
    }
)
_PROPOSALS = Table(
    {
        "base": (w.BRANCH, "The branch to work on and propose to, if not the default one."),
        "branch-prefix": (w.BRANCH_PREFIX, "What a proposal's branch starts with."),
        "title": (w.TITLE, "The pull request's title, with {title}, {strategy} and {ticket}."),
        "commit": (w.TITLE, "The commit's subject, if it differs from the title."),
        "sign-off": (Either(_is_flag, Flag(), w.PERSON), "Add Signed-off-by: true, or NAME <ADDRESS>."),
        "template": (w.FOLDER, "The path of the pull request template to fill in."),
        "labels": (Many(w.LABEL), "Labels for each pull request."),
        "reviewers": (Many(w.REVIEWER), "Logins, or ORGANISATION/TEAM, to ask for a review."),
    }
)
_ANSWER_FIELD = Either(
    lambda value: isinstance(value, list),
    Many(w.ANSWER_CHOICE, empty=False),
    Choice("a type of field, nor a list of choices", "text", "number", "boolean"),
)
_SCOPES = (
    *("actions", "attestations", "checks", "contents", "deployments", "discussions", "id-token", "issues"),
    *("packages", "pages", "pull-requests", "security-events", "statuses"),
)
_LEVEL = Choice("a level of access", "read", "write")
_PERMISSION = Choice("a permission", *(f"{scope}:{level}" for scope in _SCOPES for level in _LEVEL.words))
_PERMISSIONS = Named(
    shapes.Word("|".join(_SCOPES), "a token's scope", f"choose from {', '.join(_SCOPES)}"), _LEVEL
)
# A halt stops everything, so no job can wait for one.
_AFTER_STATUS = Choice("a status that starts a job", *(each for each in get_args(Status) if each != "halted"))
_AFTER_JOB = Table(
    {
        "run": (
            w.AFTER_SCRIPT,
            "The job runs this script, which finds the run in the file `$LOCKSTEP_RESULT`.",
        ),
        "shell": (Choice("a shell", "bash", "python"), "The script is written in this language."),
        "when": (Many(_AFTER_STATUS, empty=False), "The job follows only a run with one of these statuses."),
        "proof": (
            Many(Choice("a level of proof", *get_args(ProofLevel)), empty=False),
            "The job follows only a run whose proof has one of these levels.",
        ),
        "secrets": (Many(w.SECRET), "The script gets these secrets as variables, and no others."),
        "permissions": (_PERMISSIONS, "The script gets a token with these permissions, as `GITHUB_TOKEN`."),
        "env": (Named(w.VARIABLE, w.AFTER_VARIABLE), "The script gets these plain variables."),
        "runs-on": (Many(w.RUNNER, empty=False), "The job runs on a runner with these labels."),
        "minutes": (Number(whole=True, most=60), "The job may take this many minutes."),
    },
    misplaced=dict.fromkeys(["steps", "uses", "with"], "write one script under `run`; it can use no action")
    | {"if": "use `when` and `proof`, or let the script decide"},
)
_RUNTIME: Keys = {"url": (w.URL, "Where the archive is."), "sha256": (w.SHA256, "The archive's digest.")}
_TICKET_LABEL = Either(
    _is_table, Table({"id": (w.VERBATIM, "Its id on Forgejo.")}, required=("id",)), w.LABEL
)

_VERSION: Keys = {"version": (_COUNT, "The version of this language: 1.")}
_FORGE: Keys = {"forge": (Choice("a forge", *FORGES), "Where the workflows run.")}
_PROJECT_SETTINGS: Keys = {
    "setup": (w.COMMAND, "Installs what the tests need. Trusted: it has the network, and no secrets."),
    "build": (w.COMMAND, "Compiles the project, in the sandbox, before each suite run, check and score."),
    "test": (w.COMMAND, "Runs the test suite."),
    "dir": (w.FOLDER, "Where `setup`, `build` and `test` run."),
    "env": (Named(w.VARIABLE, w.LITERAL), "Plain variables for `setup`, `build` and `test`."),
    "test-files": (Many(w.GLOB, empty=False), "Globs of the files that are tests."),
    "reports": (Many(w.REPORT), "Globs of the JUnit XML that `test` writes."),
    "checks": (Many(w.COMMAND, commas=True), "Commands that every change must pass, such as a linter."),
    "format": (Many(w.COMMAND, commas=True), "Formats the changed files before the proof."),
}
_PROJECT = Table(
    {
        **_PROJECT_SETTINGS,
        "watch": (Many(w.GLOB, empty=False), "Globs of the files outside `dir` that can affect the project."),
    },
    misplaced=dict.fromkeys(
        ["setup-secrets", "services", "before", "sandbox", "score"], "put it at the top of lockstep.yml"
    ),
)
# Only a repository, or its policy's defaults, decides these. A strategy's file cannot.
_REPOSITORY_SETTINGS: Keys = {
    **_PROJECT_SETTINGS,
    "projects": (Named(w.IDENTIFIER, _PROJECT), "Parts of the repository, each with its own commands."),
    "setup-secrets": (Many(w.SECRET), "Secrets that `setup` alone gets."),
    "sandbox": (_SANDBOX, "What the model's commands can reach."),
    "runs-on": (Many(w.RUNNER, empty=False), "The runner's labels."),
    "write-runs-on": (Many(w.RUNNER, empty=False), "The write job's runner, if it is another."),
    "container": (_CONTAINER, "The work job's container."),
    "services": (Named(w.IDENTIFIER, _SERVICE), "Databases and other servers that the tests need."),
    "before": (Many(_STEP), "Pinned steps that start the work job, such as a toolchain."),
    "provider": (Either(_is_table, _PROVIDER, _PROVIDER_KIND), "Who serves the model."),
    "engine": (_ENGINE, "The agent that does the work."),
    "identity": (_IDENTITY, "Who the write job acts as, so that proposals start CI."),
    "proposals": (_PROPOSALS, "The project's conventions for branches, commits and pull requests."),
}
_PREFERENCES: Keys = {
    "model": (w.MODEL, "The model."),
    "fallback": (Many(w.MODEL), "Models to try, in order, when it is unavailable."),
    "escalate": (w.MODEL, "A stronger model, which takes over after a miss."),
    "instructions": (w.TEXT, "Added to every stage's prompt."),
    "skills": (Many(w.SOURCE), "Folders that hold a SKILL.md."),
    "score": (w.COMMAND, "Prints the number that `until: score-improves` compares."),
    "score-goal": (Choice("a direction", "higher", "lower"), "Which way is better."),
}
_BOUNDS: Keys = {
    "limits": (_LIMITS, "Ceilings in a policy or at the top of a spec; elsewhere, what is asked for."),
    "scan": (Choice("a scan level", "warn", "block"), "What a suspected prompt injection does."),
    "mode": (Choice("a mode", "live", "shadow"), "A shadow run writes nothing but the ledger."),
    "effort": (_EFFORT, "How hard the model thinks. A ceiling in a policy or at the top of a spec."),
}
_PROHIBITIONS: Keys = {
    "deny-tools": (Many(w.TOOL), "Tools that no stage gets."),
    "protect": (Many(w.PROTECTED), "Globs of files that no change may touch."),
    "ticket-labels": (Many(_TICKET_LABEL), "Labels on every ticket that lockstep files."),
}
_CEILINGS: Keys = {
    "network": (_NETWORK, "The most network that a sandbox may have."),
    "models": (Many(w.MODEL), "The only models allowed."),
    "allow-providers": (Many(_PROVIDER_KIND), "The only kinds of provider allowed."),
    "allow-engines": (Many(Registered("an engine", engines.names_in_policies)), "The only engines allowed."),
    "allow-hosts": (Many(w.HOST), "The only hosts allowed under `sandbox.hosts` and for remote MCP servers."),
    "allow-triggers": (Many(Choice("a trigger", *(t.key for t in TRIGGERS))), "The only triggers allowed."),
    "allow-context": (
        Many(Choice("a kind of context", *get_args(Context), "memory")),
        "The only context allowed.",
    ),
    "allow-outputs": (
        Many(Registered("an output", OUTPUTS.keys, "memory", "after")),
        "The only outputs allowed.",
    ),
    "allow-permissions": (Many(_PERMISSION), "An `after` job may have only these permissions."),
    "allow-actions": (Many(w.ACTION_NAME), "The only actions allowed under `before`."),
    "allow-secrets": (Many(w.SECRET), "The only secrets that a spec may name."),
    "allow-mcp": (Many(w.MCP_TOOL), "The only MCP tools allowed, each as SERVER__TOOL."),
    "deny-keys": (Many(Choice("a key that can be denied", *DENIABLE)), "Keys that only this policy may set."),
    "require": (Many(w.SOURCE), "Strategies that the spec must use, by source."),
    "runtime": (
        Table(_RUNTIME, required=tuple(_RUNTIME)),
        "Where jobs get lockstep, if not from .lockstep/.",
    ),
}
_WORK: Keys = {
    "description": (w.TEXT, "What the strategy is for."),
    "on": (Either(_is_table, _TRIGGERS, _BARE_TRIGGERS), "What starts a run."),
    "stages": (Many(_STAGE, empty=False), "The steps of the work, in order."),
    "context": (Many(_CONTEXT), "What the runtime fetches for the model."),
    "outputs": (Many(_OUTPUT), "What a run may write to the forge."),
    "answer": (
        Named(w.ANSWER_FIELD, _ANSWER_FIELD),
        "The model's last closing message must hold these typed fields.",
    ),
    "after": (
        Named(w.AFTER_NAME, Either(_is_false, Flag(), _AFTER_JOB)),
        "These jobs of your own follow each run, once it has its record.",
    ),
    "labels": (Many(w.LABEL), "The labels that the `labels` output may apply."),
    "candidates": (_COUNT, "How many tries the fixing stage gets, side by side. The proof picks one."),
    "memory": (Flag(), "Keep the model's notes about the repository, and offer them to later runs."),
    "mcp": (Named(w.SERVER, _MCP_SERVER), "MCP servers, by name."),
}

_AT_THE_TOP = dict.fromkeys(_CEILINGS, "it is a ceiling: put it in a policy, or at the top of lockstep.yml")
_IN_AN_ENTRY = dict.fromkeys([*_WORK, "use"], "put it in an entry under `strategies`")
ENTRY = Table(
    {
        "use": (w.SOURCE, "A built-in's name, a path or URL//path@ref. The entry's name if left out."),
        **_WORK,
        **_PREFERENCES,
        **_BOUNDS,
        **_PROHIBITIONS,
        **_REPOSITORY_SETTINGS,
    },
    misplaced=_AT_THE_TOP
    | {"network": "indent it under `sandbox:`"}
    | dict.fromkeys(["forge", "policy"], "put it at the top of lockstep.yml")
    | dict.fromkeys(["authors", "inputs", "each"], "indent it under `on:`")
    | dict.fromkeys(["prompt", "write", "until", "tools"], "put it in a stage under `stages`"),
)
_DEFAULTS = Table(
    {**_FORGE, **_REPOSITORY_SETTINGS, **_PREFERENCES, **_BOUNDS},
    misplaced=_IN_AN_ENTRY
    | dict.fromkeys([*_CEILINGS, *_PROHIBITIONS], "it is a rule: move it out of `defaults`"),
)
_REPOSITORIES: Keys = {"repositories": (Many(w.REPOSITORIES, empty=False), "Globs of NAME or OWNER/NAME.")}
_SHARED: Keys = {"shared-monthly-usd": (_DOLLARS, "What they may spend together; `org budget` enforces it.")}
_TEAM = Table(
    {
        "name": (w.NAME, "What reports call the team, if not by its policy's name."),
        **_REPOSITORIES,
        "policy": (w.SOURCE, "A further layer for those repositories."),
        **_SHARED,
    },
    required=("repositories",),
)
_EXCEPTION = Table(
    {
        **_REPOSITORIES,
        "limits": (_LIMITS, "Higher ceilings, in place of this policy's own."),
        "scan": _BOUNDS["scan"],
        "network": _CEILINGS["network"],
        "until": (w.DAY, "Its last day, in UTC."),
        "reason": (w.TEXT, "Why it was granted."),
    },
    required=("repositories", "until", "reason"),
    misplaced=dict.fromkeys(
        [*_CEILINGS, *_PROHIBITIONS], "an exception relaxes `limits`, `scan` or `network`"
    ),
)

DOCUMENTS: dict[Kind, Table] = {
    "spec": Table(
        {
            **_FORGE,
            **_VERSION,
            "policy": (Many(w.SOURCE), "Policies to obey: paths, or URL//path@ref."),
            "strategies": (Named(w.STRATEGY_NAME, ENTRY), "The strategies to run, by name, such as `fix:`."),
            **_REPOSITORY_SETTINGS,
            **_PREFERENCES,
            **_BOUNDS,
            **_PROHIBITIONS,
            **_CEILINGS,
        },
        required=("strategies",),
        misplaced=_IN_AN_ENTRY
        | {"extends": "a spec names its policies under `policy`"}
        | {"action-mirrors": "put it in a policy, and name that under `policy`"},
    ),
    "strategy": Table(
        {**_WORK, **_VERSION, **_PREFERENCES, **_BOUNDS, **_PROHIBITIONS},
        required=("stages",),
        misplaced=_AT_THE_TOP
        | dict.fromkeys(_REPOSITORY_SETTINGS, "only the repository decides this: set it in lockstep.yml")
        | {"checks": "put it in a stage under `stages`, or in lockstep.yml"}
        | {"name": "remove it; the entry that uses a strategy names it"},
    ),
    "policy": Table(
        {
            "name": (w.NAME, "What notes and records call this policy."),
            **_VERSION,
            "extends": (Many(w.SOURCE), "Policies that this one tightens."),
            **_BOUNDS,
            **_PROHIBITIONS,
            **_CEILINGS,
            "action-mirrors": (
                Named(w.ACTION_REPOSITORY, w.MIRROR),
                "The workflows take each of these actions from its mirror, at the same pinned commit.",
            ),
            "defaults": (_DEFAULTS, "Spec keys that a repository may override."),
            "strategies": (Named(w.STRATEGY_NAME, ENTRY), "Entries that every governed repository gets."),
            "teams": (Many(_TEAM), "Groups of repositories, each with a further policy or a budget."),
            "exceptions": (Many(_EXCEPTION), "Where, and until when, this policy is relaxed."),
            **_SHARED,
        },
        required=("name",),
        misplaced=dict.fromkeys(
            [*_FORGE, *_REPOSITORY_SETTINGS, *_PREFERENCES], "indent it under `defaults:`"
        )
        | {"model": "list the allowed ones under `models`, or indent it under `defaults:`"}
        | {"allow-models": "list them under `models`"},
    ),
}


def load(kind: Kind, file: str, content: bytes, log: Log) -> Node | None:
    """Parse and validate a file, and return its valid keys. Invalid keys are logged and left out."""
    node, found = _parse_and_validate(kind, file, content)
    for diagnostic in found.diagnostics:
        log.add(diagnostic)
    log.incomplete |= found.incomplete
    return node


@functools.lru_cache(maxsize=128)
def _parse_and_validate(kind: Kind, file: str, content: bytes) -> tuple[Node | None, Log]:
    log = Log()
    text = yaml_reader.decode(file, content, log)
    root = None if text is None else yaml_reader.parse(file, text, log)
    if root is None:
        return None, log
    # A later version's keys are unknown here, and errors about them would mislead.
    version = root.get("version") if _is_table(root.value) else None
    if (
        version
        and re.fullmatch(r"[0-9]{1,9}(\.0)?", written := str(version.value))
        and float(written) > VERSION
    ):
        cause = f"this {kind} is version {written}, and this lockstep reads version {VERSION}"
        log.unreadable(version.place, cause, "upgrade lockstep", code="newer-format")
        return None, log
    return shapes.read(DOCUMENTS[kind], root, log), log


def schema(kind: Kind) -> Schema:
    """Return the JSON Schema for a spec, a strategy or a policy."""
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"lockstep {kind}"}
    return header | shapes.without_repeats(DOCUMENTS[kind].schema(), "#", {})
