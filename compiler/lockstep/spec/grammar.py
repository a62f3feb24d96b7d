"""Every key of a spec, a strategy and a policy. The validator and the JSON Schema both come from here.

A key's sentence also opens its entry in the manual. Its default and example are in scripts/manual/keys/.
"""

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
    "description": (w.PLAIN_LINE, "This text tells the person what to enter."),
    "default": (w.PLAIN_LINE, "The input has this value if it is left out."),
}
_INPUTS = Either(_is_table, Named(w.INPUT, Either(_is_table, Table(_INPUT), w.PLAIN_LINE)), Many(w.INPUT))
_TRIGGERS = Table(
    {
        **{trigger.key: (_TRIGGER_VALUES[trigger.takes], trigger.about) for trigger in TRIGGERS},
        "authors": (Many(w.LOGIN), "Only these people or bots can start a run."),
        "inputs": (_INPUTS, "Whoever starts a run by hand is asked for these inputs."),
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
        "name": (w.NAME, "Logs and records call the stage by this name."),
        "prompt": (w.TEXT, "This text tells the model what to do in the stage."),
        "write": (
            _WRITE,
            "The model may change only this kind of file, or the files that match these globs.",
        ),
        "until": (Choice("a check", *GOALS), "The stage is finished only when this goal is met."),
        "change": (
            Choice("a choice", "required", "optional"),
            "With `optional`, the stage may end with no file changed.",
        ),
        "repeat": (_COUNT, "The test suite must pass this many times in a row."),
        "model": (w.MODEL, "This model is used for this stage only."),
        "effort": (_EFFORT, "The model thinks with this effort in this stage only."),
        "tools": (Many(w.TOOL), "The model is offered only these tools."),
        "checks": (Many(w.COMMAND, commas=True), "These commands must pass at the end of the stage."),
    },
    required=("prompt",),
)
_SERVER_TOOLS: Keys = {"tools": (Many(w.SERVER_TOOL, empty=False), "The model may call only these tools.")}
_SANDBOXED_SERVER = Table(
    {
        "command": (w.COMMAND, "This command starts the server in the sandbox."),
        **_SERVER_TOOLS,
        "env": (Named(w.VARIABLE, w.LITERAL), "The server gets these variables, which cannot hold secrets."),
    },
    required=("command", "tools"),
    misplaced={"secret": "remove it; a server in the sandbox gets no secret, and only one with a `url` does"},
)
_REMOTE_SERVER = Table(
    {
        "url": (w.URL, "A remote server answers at this address, over streamable HTTP."),
        "secret": (w.SECRET, "This secret is sent to a remote server as a bearer token."),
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
        "input": (_DOLLARS, "A million input tokens cost this many US dollars."),
        "output": (_DOLLARS, "A million output tokens cost this many US dollars."),
        "cache-read": (_DOLLARS, "Reading a million tokens from the cache costs this many US dollars."),
        "cache-write": (_DOLLARS, "Writing a million tokens to the cache costs this many US dollars."),
        "context-tokens": (_COUNT, "The model's context holds this many tokens."),
        "output-tokens": (_COUNT, "A reply may have up to this many tokens."),
    },
    required=("input", "output"),
)
_PROVIDER = Table(
    {
        "kind": (_PROVIDER_KIND, "This kind of provider serves the model."),
        "url": (w.URL, "Azure and the two compatible kinds are called at this address."),
        "secret": (w.SECRET, "The repository secret with this name holds the API key."),
        "region": (w.SETTING, "Bedrock or Vertex serves the model from this region."),
        "role": (w.SETTING, "On Bedrock, the job assumes this IAM role."),
        "project": (w.SETTING, "On Vertex, the calls belong to this Google Cloud project."),
        "identity-provider": (
            w.SETTING,
            "On Vertex, the job signs in through this workload identity provider.",
        ),
        "service-account": (w.SETTING, "On Vertex or Anthropic, the job acts as this service account."),
        "federation-rule": (w.SETTING, "This Anthropic rule exchanges the job's identity for a token."),
        "organization": (w.SETTING, "The federation rule belongs to this Anthropic organisation."),
        "workspace": (
            w.SETTING,
            "The calls use this Anthropic workspace, if the key or rule covers several.",
        ),
        "prices": (Named(w.MODEL, _PRICE), "These prices are for models that lockstep does not know."),
    }
)
_LOGIN: Keys = {
    "username": (w.LINE, "The runner signs in to the registry as this user."),
    "password": (w.LINE, "This `secrets.` expression gives the registry's password."),
}
_CONTAINER_KEYS = Table(
    {
        "image": (w.LINE, "The container runs this image."),
        "credentials": (Table(_LOGIN, required=tuple(_LOGIN)), "The image is pulled with this login."),
        "env": (Named(w.VARIABLE, w.VERBATIM), "The container gets these environment variables."),
        "ports": (Many(w.LINE), "The container publishes these ports."),
        "volumes": (Many(w.LINE), "The container mounts these volumes."),
        "options": (w.TEXT, "These further flags are passed to `docker create`."),
    },
    required=("image",),
)
_CONTAINER = Either(_is_table, _CONTAINER_KEYS, w.LINE)
_EXTENSIONS = [name for server in SERVERS.values() for name in server.extensions]
_SANDBOXED_SERVICE = Table(
    {
        "use": (Choice("a server", *SERVERS), "lockstep starts this server in the sandbox."),
        "command": (w.COMMAND, "This command starts the service in the sandbox, from the repository's root."),
        "port": (Number(whole=True, most=65535), "The service listens on this port."),
        "env": (
            Named(w.VARIABLE, w.LITERAL),
            "The service gets these variables. With `use`, they work as in its usual image.",
        ),
        "extensions": (
            Many(Choice("an extension", *_EXTENSIONS)),
            "These PostgreSQL extensions are installed.",
        ),
        "wait-seconds": (Number(), "The service may take this many seconds to start."),
    },
    misplaced={"ports": "write one `port`; `ports` goes with `image`"}
    | dict.fromkeys(["credentials", "volumes", "options"], "remove it; it goes with `image`"),
)
_SERVICE = Either(
    lambda value: isinstance(value, str) or "image" in (value or ()), _CONTAINER, _SANDBOXED_SERVICE
)
_STEP = Table(
    {
        "name": (w.LINE, "The forge shows this title for the step."),
        "uses": (w.ACTION, "The step runs this action, which must be pinned to a full commit."),
        "with": (Named(w.IDENTIFIER, w.VERBATIM), "The action gets these inputs."),
        "run": (w.SCRIPT, "The step runs this script."),
        "shell": (w.LINE, "The script runs in this shell."),
        "working-directory": (w.LINE, "The script runs in this folder."),
        "env": (Named(w.VARIABLE, w.VERBATIM), "The step gets these environment variables."),
    },
    misplaced=dict.fromkeys(["if", "id"], "remove it; every step runs, and none reads another's outputs"),
)
_SANDBOX = Table(
    {
        "network": (_NETWORK, "Commands can reach this much of the network."),
        "read": (Many(w.READABLE), "Commands can also read these paths, such as `~/.m2`."),
        "branch-setup": (
            Flag(),
            "If true, a run on another branch runs that branch's `setup`, in the sandbox.",
        ),
        "hosts": (Many(w.HOST), "Commands can reach these hosts through a proxy, and no others."),
    }
)
_ENGINE = Either(
    _is_table,
    Table(
        {"command": (w.COMMAND, "This command reads the prompt and prints the closing message.")},
        required=("command",),
    ),
    Registered("an engine", engines.names_in_specs),
)
_IDENTITY = Table(
    {
        "app-id": (w.SETTING, "The write job acts as the GitHub App with this client id."),
        "key-secret": (w.SECRET, "This secret holds the GitHub App's private key."),
        "token-secret": (w.SECRET, "This secret holds a bot account's token."),
    }
)
_PROPOSALS = Table(
    {
        "base": (w.BRANCH, "Runs start from this branch, and their pull requests target it."),
        "branch-prefix": (w.BRANCH_PREFIX, "The name of a proposal's branch starts with this text."),
        "title": (
            w.TITLE,
            "The pull request gets this title. It can use `{title}`, `{strategy}` and `{ticket}`.",
        ),
        "commit": (w.TITLE, "The commit gets this subject. It can use the same placeholders as `title`."),
        "sign-off": (
            Either(_is_flag, Flag(), w.PERSON),
            "The commit is signed off by its author if this is `true`, or by `NAME <ADDRESS>`.",
        ),
        "template": (w.FOLDER, "The pull request's body fills in the template at this path."),
        "labels": (Many(w.LABEL), "Each pull request gets these labels."),
        "reviewers": (
            Many(w.REVIEWER),
            "These logins, or teams as `ORGANISATION/TEAM`, are asked for a review.",
        ),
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
        "if-answer": (
            Named(w.ANSWER_FIELD, Many(w.ANSWER_CHOICE, empty=False)),
            "The job follows only a run whose answer has one of these values in each of these fields.",
        ),
        "secrets": (Many(w.SECRET), "The script gets these secrets as variables, and no others."),
        "permissions": (_PERMISSIONS, "The script gets a token with these permissions, as `GITHUB_TOKEN`."),
        "env": (Named(w.VARIABLE, w.AFTER_VARIABLE), "The script gets these plain variables."),
        "runs-on": (Many(w.RUNNER, empty=False), "The job runs on a runner with these labels."),
        "minutes": (Number(whole=True, most=60), "The job may take this many minutes."),
    },
    misplaced=dict.fromkeys(["steps", "uses", "with"], "write one script under `run`; it can use no action")
    | dict.fromkeys(
        ["if", "answer"], "use `when`, `proof` or `if-answer`, as in `if-answer: {urgent: true}`"
    ),
)
_RUNTIME: Keys = {
    "url": (w.URL, "The jobs download lockstep's archive from this address."),
    "sha256": (w.SHA256, "The archive must have this SHA-256 digest."),
}
_TICKET_LABEL = Either(
    _is_table,
    Table({"id": (w.VERBATIM, "On Forgejo, the label with this id is applied.")}, required=("id",)),
    w.LABEL,
)

_VERSION: Keys = {"version": (_COUNT, "The file is written in this version of the format, which must be 1.")}
_FORGE: Keys = {"forge": (Choice("a forge", *FORGES), "The workflows are written for this forge.")}
_PROJECT_SETTINGS: Keys = {
    "setup": (
        w.COMMAND,
        "This command installs what the tests need. It runs outside the sandbox, with the network.",
    ),
    "build": (
        w.COMMAND,
        "This command builds the project in the sandbox, before each test run, check and score.",
    ),
    "test": (w.COMMAND, "This command runs the test suite."),
    "dir": (w.FOLDER, "`setup`, `build`, `test`, `checks` and `format` run in this folder."),
    "env": (
        Named(w.VARIABLE, w.LITERAL),
        "`setup`, `build`, `test`, `checks` and `format` get these plain variables.",
    ),
    "test-files": (Many(w.GLOB, empty=False), "The files that match these globs count as tests."),
    "reports": (Many(w.REPORT), "These globs match the JUnit XML reports that `test` writes."),
    "checks": (Many(w.COMMAND, commas=True), "Every change must pass these commands, such as a linter."),
    "format": (Many(w.COMMAND, commas=True), "These commands format the changed files before the proof."),
}
_PROJECT = Table(
    {
        **_PROJECT_SETTINGS,
        "watch": (
            Many(w.GLOB, empty=False),
            "Files outside `dir` can affect the project only if they match these globs.",
        ),
    },
    misplaced=dict.fromkeys(
        ["setup-secrets", "services", "before", "sandbox", "score"], "put it at the top of lockstep.yml"
    ),
)
# Only a repository, or its policy's defaults, decides these. A strategy's file cannot.
_REPOSITORY_SETTINGS: Keys = {
    **_PROJECT_SETTINGS,
    "projects": (Named(w.IDENTIFIER, _PROJECT), "Each named part of the repository has its own commands."),
    "setup-secrets": (Many(w.SECRET), "`setup` gets these secrets, and no other command does."),
    "sandbox": (_SANDBOX, "These settings decide what the model's commands can reach."),
    "runs-on": (Many(w.RUNNER, empty=False), "The work job runs on a runner with these labels."),
    "write-runs-on": (
        Many(w.RUNNER, empty=False),
        "The two jobs that can write run on a runner with these labels.",
    ),
    "container": (_CONTAINER, "The work job runs in this container."),
    "services": (
        Named(w.IDENTIFIER, _SERVICE),
        "These databases and other servers are started for the tests.",
    ),
    "before": (Many(_STEP), "The work job runs these steps first, for example to install a toolchain."),
    "provider": (Either(_is_table, _PROVIDER, _PROVIDER_KIND), "This provider serves the model."),
    "engine": (_ENGINE, "This agent does the work."),
    "identity": (_IDENTITY, "This App or bot opens the pull requests, so that they start your CI."),
    "proposals": (_PROPOSALS, "Branches, commits and pull requests follow these conventions."),
}
_PREFERENCES: Keys = {
    "model": (w.MODEL, "This model does the work."),
    "fallback": (Many(w.MODEL), "These models are tried in order when the main model is unavailable."),
    "escalate": (w.MODEL, "This stronger model takes over after a failed check."),
    "instructions": (w.TEXT, "This text is added to every stage's prompt."),
    "skills": (Many(w.SOURCE), "The model can read the guidance in these folders, each with a `SKILL.md`."),
    "score": (w.COMMAND, "This command prints the number that `until: score-improves` compares."),
    "score-goal": (
        Choice("a direction", "higher", "lower"),
        "This says whether a higher or a lower score is better.",
    ),
}
_BOUNDS: Keys = {
    "limits": (
        _LIMITS,
        "These limits bound each run. In a policy or at the top of a spec they are ceilings.",
    ),
    "scan": (
        Choice("a scan level", "warn", "block"),
        "A suspected prompt injection is recorded with `warn`, and refused with `block`.",
    ),
    "mode": (
        Choice("a mode", "live", "shadow"),
        "A `shadow` run is real and is paid for, but writes only the ledger.",
    ),
    "effort": (
        _EFFORT,
        "This sets how hard the model thinks. In a policy or at the top of a spec it is a ceiling.",
    ),
}
_PROHIBITIONS: Keys = {
    "deny-tools": (Many(w.TOOL), "No stage is offered these tools."),
    "protect": (Many(w.PROTECTED), "No change may touch the files that match these globs."),
    "ticket-labels": (Many(_TICKET_LABEL), "Every ticket that lockstep files gets these labels."),
}
_CEILINGS: Keys = {
    "network": (_NETWORK, "`sandbox.network` may be no looser than this."),
    "models": (Many(w.MODEL), "Only these models are allowed."),
    "allow-providers": (Many(_PROVIDER_KIND), "Only these kinds of provider are allowed."),
    "allow-engines": (
        Many(Registered("an engine", engines.names_in_policies)),
        "Only these engines are allowed.",
    ),
    "allow-hosts": (
        Many(w.HOST),
        "Only these hosts are allowed under `sandbox.hosts` and for remote MCP servers.",
    ),
    "allow-triggers": (
        Many(Choice("a trigger", *(t.key for t in TRIGGERS))),
        "Only these triggers are allowed.",
    ),
    "allow-context": (
        Many(Choice("a kind of context", *get_args(Context), "memory")),
        "Only these kinds of context are allowed.",
    ),
    "allow-outputs": (
        Many(Registered("an output", OUTPUTS.keys, "memory", "after")),
        "Only these outputs are allowed.",
    ),
    "allow-permissions": (Many(_PERMISSION), "An `after` job may have only these permissions."),
    "allow-actions": (Many(w.ACTION_NAME), "Only these actions are allowed under `before`."),
    "allow-secrets": (Many(w.SECRET), "A spec may name only these secrets."),
    "allow-mcp": (Many(w.MCP_TOOL), "Only these MCP tools are allowed, each written as `SERVER__TOOL`."),
    "deny-keys": (
        Many(Choice("a key that can be denied", *DENIABLE)),
        "Only this policy may set these keys.",
    ),
    "require": (Many(w.SOURCE), "The spec must use the strategies from these sources."),
    "runtime": (
        Table(_RUNTIME, required=tuple(_RUNTIME)),
        "The jobs download lockstep from this pinned address instead of using `.lockstep/`.",
    ),
}
_WORK: Keys = {
    "description": (w.TEXT, "This text says what the strategy is for, and `lockstep ls` shows it."),
    "on": (Either(_is_table, _TRIGGERS, _BARE_TRIGGERS), "These triggers start a run."),
    "stages": (Many(_STAGE, empty=False), "The model works through these stages in order."),
    "context": (Many(_CONTEXT), "lockstep fetches this information for the model."),
    "outputs": (Many(_OUTPUT), "A run may write only these things to the forge."),
    "answer": (
        Named(w.ANSWER_FIELD, _ANSWER_FIELD),
        "The model's last closing message must hold these typed fields.",
    ),
    "after": (
        Named(w.AFTER_NAME, Either(_is_false, Flag(), _AFTER_JOB)),
        "These jobs of your own follow each run, once it has its record.",
    ),
    "labels": (
        Many(w.LABEL),
        "The model may choose only these labels, for the `labels` output and for new tickets.",
    ),
    "candidates": (_COUNT, "The fixing stage gets this many tries side by side, and the proof picks one."),
    "memory": (Flag(), "If true, the model's notes about the repository are kept for later runs."),
    "mcp": (Named(w.SERVER, _MCP_SERVER), "These named MCP servers give the model further tools."),
}

_AT_THE_TOP = dict.fromkeys(_CEILINGS, "it is a ceiling: put it in a policy, or at the top of lockstep.yml")
_IN_AN_ENTRY = dict.fromkeys([*_WORK, "use"], "put it in an entry under `strategies`")
ENTRY = Table(
    {
        "use": (w.SOURCE, "The entry uses this strategy: a built-in's name, a path or `URL//path@ref`."),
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
_REPOSITORIES: Keys = {
    "repositories": (
        Many(w.REPOSITORIES, empty=False),
        "These globs choose the repositories, by `NAME` or `OWNER/NAME`.",
    )
}
_SHARED: Keys = {
    "shared-monthly-usd": (
        _DOLLARS,
        "The repositories share this monthly budget in US dollars, which `org budget` enforces.",
    )
}
_TEAM = Table(
    {
        "name": (w.NAME, "Reports call the team by this name."),
        **_REPOSITORIES,
        "policy": (w.SOURCE, "The team's repositories also obey this policy."),
        **_SHARED,
    },
    required=("repositories",),
)
_EXCEPTION = Table(
    {
        **_REPOSITORIES,
        "limits": (_LIMITS, "These higher ceilings replace the policy's own."),
        "scan": _BOUNDS["scan"],
        "network": _CEILINGS["network"],
        "until": (w.DAY, "This is the exception's last day, in UTC."),
        "reason": (w.TEXT, "This text says why the exception was granted."),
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
            "policy": (
                Many(w.SOURCE),
                "The repository obeys these policies, each a path or `URL//path@ref`.",
            ),
            "strategies": (
                Named(w.STRATEGY_NAME, ENTRY),
                "The repository runs the strategies that its spec names here, such as `fix:`.",
            ),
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
            "name": (w.NAME, "Messages and records call the policy by this name."),
            **_VERSION,
            "extends": (Many(w.SOURCE), "This policy includes these others, and can only tighten them."),
            **_BOUNDS,
            **_PROHIBITIONS,
            **_CEILINGS,
            "action-mirrors": (
                Named(w.ACTION_REPOSITORY, w.MIRROR),
                "The workflows take each of these actions from its mirror, at the same pinned commit.",
            ),
            "defaults": (_DEFAULTS, "These spec keys apply unless a repository overrides them."),
            "strategies": (
                Named(w.STRATEGY_NAME, ENTRY),
                "Every repository under a policy also gets the policy's entries.",
            ),
            "teams": (
                Many(_TEAM),
                "Each team is a group of repositories with a further policy or a shared budget.",
            ),
            "exceptions": (
                Many(_EXCEPTION),
                "Each exception relaxes this policy for some repositories, until a given day.",
            ),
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
