"""The plan: one strategy with every rule resolved. The compiler writes it; every job obeys it."""

import re
from datetime import date
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from lockstep_runtime.answers import Condition, FieldType
from lockstep_runtime.engines import DEFAULT_ENGINE, ENGINES
from lockstep_runtime.engines.kind import EngineKind
from lockstep_runtime.formats import VERSION, Frozen
from lockstep_runtime.proof.goals import GOALS
from lockstep_runtime.proof.goals.goal import Goal
from lockstep_runtime.provider_kinds import MESSAGES, PROVIDER_KINDS, ProviderKind, ProviderTraits
from lockstep_runtime.record import ProofLevel, Status
from lockstep_runtime.servers import SERVERS

ForgeKind = Literal["github", "forgejo"]
Context = Literal[
    "thread", "diff", "reviews", "ci-log", "commits", "merged-pull-requests", "similar-issues", "alerts"
]
Network = Literal["host", "loopback", "none"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Write = Literal["none", "tests", "source", "code", "any"] | tuple[str, ...]

READING_TOOLS = ("read_file", "list_files", "search", "read_skill", "read_context")
EDITING_TOOLS = ("write_file", "edit_file", "delete_file")
COMMAND_TOOLS = ("run", "run_tests")
# Every tool of lockstep's own that does not belong to an output.
CORE_TOOLS = (
    *READING_TOOLS,
    *EDITING_TOOLS,
    "restore_file",
    *COMMAND_TOOLS,
    "ask_person",
    "conclude",
    "remember",
)

# The optional secret that lets a job on Forgejo or Gitea read who is in which team.
READ_TOKEN = "LOCKSTEP_READ_TOKEN"


class _Part(Frozen, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """Base class of a plan's sections, whose keys are spelt as in a spec.

    An unknown key may be a rule, so it is an error and is never skipped.
    """


class Limit(Frozen, frozen=True):
    """The description and bounds of one limit. A lower value is always stricter."""

    about: str
    floor: float  # the ceiling that no policy can raise; an int where the limit is a count
    zero: bool = False  # whether a run can work with 0
    asked: bool = True  # if False, a ceiling lowers the default silently when a strategy sets no value


class Limits(_Part, frozen=True):
    """A run's limits, each declared only here. The defaults apply when a strategy sets no value."""

    turns: Annotated[int, Limit("A run may call the model this many times.", 100)] = 60
    idle_turns: Annotated[int, Limit("A run may take this many turns in a row with no progress.", 100)] = 40
    budget_usd: Annotated[float, Limit("A run may spend this many US dollars.", 100.0, zero=True)] = 5.0
    daily_usd: Annotated[
        float, Limit("The repository may spend this many US dollars in a UTC day.", 1000.0, zero=True)
    ] = 50.0
    minutes: Annotated[float, Limit("A run may take this many minutes.", 300.0)] = 30.0
    attempts: Annotated[int, Limit("A failing fix may be tried again this many times.", 10, zero=True)] = 3
    files: Annotated[int, Limit("A change may touch this many files.", 200, zero=True, asked=False)] = 200
    patch_kb: Annotated[
        int, Limit("A change may add and remove this many kilobytes of lines.", 4096, zero=True, asked=False)
    ] = 4096
    approval_hours: Annotated[
        float, Limit("A label counts as approval for this many hours.", 24.0, asked=False)
    ] = 24.0
    max_open: Annotated[
        int, Limit("A strategy may have this many open proposals.", 1000, zero=True, asked=False)
    ] = 1000
    monthly_usd: Annotated[
        float,
        Limit(
            "The repository may spend this many US dollars in a UTC month.", 31_000.0, zero=True, asked=False
        ),
    ] = 31_000.0
    memory_mb: Annotated[
        int, Limit("A command may use this many megabytes of memory.", 1_048_576, asked=False)
    ] = 16_384
    processes: Annotated[
        int, Limit("A command may have this many processes and threads.", 65_536, asked=False)
    ] = 8_192
    disk_mb: Annotated[
        int, Limit("A command may write this many megabytes to disk.", 1_048_576, asked=False)
    ] = 20_480
    output_mb: Annotated[int, Limit("A command may print this many megabytes.", 4_096, asked=False)] = 256


# The keys are spelt as in a spec.
LIMITS: dict[str, Limit] = {
    name.replace("_", "-"): kind.__metadata__[0] for name, kind in Limits.__annotations__.items()
}


class Price(_Part, frozen=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


class Model(_Part, frozen=True):
    """A model's prices and token limits."""

    price: Price
    context_tokens: int = 1_000_000
    output_tokens: int = 32_000
    # If a prompt is longer than `long_after` tokens, the whole call costs `long_price`. Without that,
    # it costs `long_factor` times the usual price.
    long_after: int | None = None
    long_factor: float = 1.0
    long_price: Price | None = None


class Provider(_Part, frozen=True):
    """The service that serves the model, and how to authenticate with it."""

    kind: ProviderKind = "anthropic"
    url: str | None = None
    # The repository secret that the work job gets as `variable`; None when there is no key.
    secret: str | None = "ANTHROPIC_API_KEY"
    region: str | None = None
    role: str | None = None  # Bedrock: the IAM role that the job's identity token assumes
    project: str | None = None  # Vertex
    identity_provider: str | None = None  # Vertex: the workload identity provider's full name
    service_account: str | None = None  # Vertex, and Anthropic's federation
    federation_rule: str | None = None  # Anthropic's federation
    organization: str | None = None  # Anthropic's federation
    workspace: str | None = None  # Anthropic: for a key or a rule that spans several

    @property
    def traits(self) -> ProviderTraits:
        return PROVIDER_KINDS[self.kind]

    @property
    def is_openai(self) -> bool:
        """Whether the provider uses OpenAI's Chat Completions and Responses APIs, not the Messages API."""
        return MESSAGES not in self.traits.paths

    @property
    def variable(self) -> str:
        """The name of the environment variable that holds the API key."""
        return f"{self.traits.prefix}_API_KEY"

    @property
    def needs_id_token(self) -> bool:
        return bool(self.role or self.identity_provider or self.federation_rule)


class Input(_Part, frozen=True):
    description: str = ""
    default: str | None = None  # None makes the input required


class TicketSelection(_Part, frozen=True):
    """Which open issues a sweep works on."""

    label: str | None = None
    idle_days: int = 0
    max: int = 10


class Triggers(_Part, frozen=True):
    """The values under `on`. Each trigger's module in `triggers/` says what its field means."""

    label: str | None = None
    pull_request: bool = False
    issue: bool = False
    schedule: tuple[str, ...] = ()
    manual: bool = False
    command: str | None = None
    ci_failed: tuple[str, ...] = ()
    push: tuple[str, ...] = ()
    tag: tuple[str, ...] = ()
    each: TicketSelection | None = None
    authors: tuple[str, ...] = ()
    inputs: dict[str, Input] = msgspec.field(default_factory=dict)
    REFINING: ClassVar = ("authors", "inputs")  # these keys configure triggers, and start no run

    def allows_author(self, login: str) -> bool:
        """Whether `authors` lists this user, in any letter case, or lists nobody."""
        return not self.authors or login.casefold() in map(str.casefold, self.authors)


class Stage(_Part, frozen=True):
    name: str
    prompt: str
    write: Write = "none"
    until: str = "answer"  # a name in GOALS
    model: str | None = None
    # Exactly what the model is offered: lockstep's own tools, and SERVER__TOOL for an MCP server's.
    tools: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    change: Literal["required", "optional"] = "required"
    repeat: int = 1  # how many runs of the suite must all pass
    effort: Effort | None = None

    def __post_init__(self) -> None:
        if self.until not in GOALS:
            raise ValueError(f"`until` must be one of {', '.join(GOALS)}")

    @property
    def goal(self) -> Goal:
        return GOALS[self.until]

    @property
    def makes_a_fix(self) -> bool:
        """Whether the stage edits files in order to make tests pass or a score improve."""
        return self.write != "none" and self.goal.ends_green


class Project(_Part, frozen=True):
    """How to build, test and check the repository, or one named part of it.

    Globs start at the repository's root, but `reports` start at `dir`.
    """

    setup: str | None = None
    test: str | None = None
    score: str | None = None
    score_goal: Literal["higher", "lower"] = "higher"
    dir: str = "."
    env: dict[str, str] = msgspec.field(default_factory=dict)
    test_files: tuple[str, ...] = ()
    reports: tuple[str, ...] = ()
    setup_secrets: tuple[str, ...] = ()
    build: str | None = None
    name: str = ""  # empty for the project that the keys at the top of a spec describe
    checks: tuple[str, ...] = ()
    format: tuple[str, ...] = ()
    watch: tuple[str, ...] = ()  # if empty, any change can affect the project


class Service(_Part, frozen=True):
    """A server that lockstep starts in the sandbox. It has either `use` or `command`."""

    port: int
    use: str | None = None  # a name in SERVERS
    command: str | None = None
    env: dict[str, str] = msgspec.field(default_factory=dict)
    extensions: tuple[str, ...] = ()
    wait_seconds: float = 60.0  # how long it may take to start
    denies_install: bool = False  # whether policy forbids installing the server on the team's own runners

    def __post_init__(self) -> None:
        if self.use not in SERVERS and not (self.use is None and self.command):
            raise ValueError(f"a service needs a `command`, or `use` with one of {', '.join(SERVERS)}")


class ContainerPort(_Part, frozen=True):
    """A port of a service with an `image`, which appears on the sandbox's loopback in CI."""

    service: str
    port: int  # in the sandbox
    container_port: int
    is_fixed: bool = True  # whether the runner publishes it as `port` too, and not on a port of its choice
    by_name: bool = False  # whether the job may be in a container too, where the service's name leads to it


class SandboxRules(_Part, frozen=True):
    network: Network = "loopback"
    read: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    # On another branch's code: whether its `setup` runs, in the sandbox, in place of the default branch's.
    branch_setup: bool = False
    container_ports: tuple[ContainerPort, ...] = ()


class Skill(_Part, frozen=True):
    name: str
    description: str
    files: dict[str, str]


class McpServer(_Part, frozen=True):
    """A server that `command` starts in the sandbox, or a remote one that the runtime calls at `url`."""

    name: str
    command: str = ""
    tools: tuple[str, ...] = ()
    env: dict[str, str] = msgspec.field(default_factory=dict)
    url: str | None = None
    secret: str | None = None  # the secret that holds a remote server's bearer token
    allowed_until: str | None = None  # the last day in UTC, if only a policy's exception allows the server


class Identity(_Part, frozen=True):
    """The account that the write job uses instead of the automatic token.

    The fields hold the names of secrets, never their values.
    """

    app_id: str | None = None  # GitHub App: its client id
    key_secret: str | None = None  # GitHub App: the secret that holds its private key
    token_secret: str | None = None  # the secret that holds a bot account's token


class Proposals(_Part, frozen=True):
    """A project's conventions for the branches, commits and pull requests that runs create."""

    base: str | None = None  # None means the default branch
    branch_prefix: str = "lockstep/"
    title: str = "{strategy}: {title}"
    commit: str | None = None  # None means the same as the title
    sign_off: bool | str = False  # True signs off as the commit's author
    template: str | None = None
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()


class EngineChoice(_Part, frozen=True):
    """The engine that does a plan's work."""

    kind: str = DEFAULT_ENGINE
    command: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in ENGINES:
            raise ValueError(f"this version of lockstep has no engine `{self.kind}`")

    @property
    def definition(self) -> EngineKind:
        """What the registry says of this engine."""
        return ENGINES[self.kind]

    @property
    def is_external(self) -> bool:
        """Whether the engine is an external program, such as Claude Code or Codex."""
        return self.definition.is_external


class Lapse(_Part, frozen=True):
    """The rules that apply after a policy's exception has expired."""

    until: str  # the exception's last day in UTC, such as 2027-03-31
    limits: Limits
    scan: Literal["warn", "block"]
    sandbox: SandboxRules
    # Whether the policy allows `sandbox.hosts` without the exception. Release 0.1.0 did not check that.
    keeps_hosts: bool = False


class PinnedRuntime(_Part, frozen=True):
    url: str
    sha256: str


class Jobs(_Part, frozen=True):
    """The CI settings of the jobs, such as runners and containers, from which the workflow is made."""

    runs_on: tuple[str, ...] = ()
    write_runs_on: tuple[str, ...] = ()
    container: dict[str, Any] | None = None
    services: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    before: tuple[dict[str, Any], ...] = ()
    identity: Identity | None = None
    runtime: PinnedRuntime | None = None
    # Set only where a policy's `allow-secrets` keeps the optional LOCKSTEP_READ_TOKEN from the jobs.
    denies_read_token: bool = False
    # Where an action comes from, by its OWNER/NAME in lower case. The workflow keeps the action's commit.
    action_mirrors: dict[str, str] = msgspec.field(default_factory=dict)


class AfterJob(_Part, frozen=True):
    """A team's own job, which follows the write job."""

    name: str
    run: str
    shell: Literal["bash", "python"] = "bash"
    when: tuple[Status, ...] = ("succeeded",)
    proof: tuple[ProofLevel, ...] = ()  # if empty, any level will do
    if_answer: Condition = msgspec.field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    permissions: dict[str, Literal["read", "write"]] = msgspec.field(default_factory=dict)
    env: dict[str, str] = msgspec.field(default_factory=dict)
    runs_on: tuple[str, ...] = ()  # if empty, the write job's runner
    minutes: int = 10

    @property
    def job_id(self) -> str:
        """The job's id in the workflow."""
        return f"after-{self.name}"


class Plan(_Part, frozen=True, kw_only=True):
    version: int = VERSION
    strategy: str
    source: str
    forge: ForgeKind
    policies: tuple[str, ...] = ()  # the named layers above the floor, outermost first
    on: Triggers
    mode: Literal["live", "shadow"] = "live"
    scan: Literal["warn", "block"] = "warn"
    limits: Limits = Limits()
    model: str
    fallback: tuple[str, ...] = ()
    escalate: str | None = None  # the model that takes over after a miss
    effort: Effort | None = None  # for a stage with none of its own; None leaves it to the provider
    candidates: int = 1
    memory: bool = False
    models: dict[str, Model]  # every model that the plan names
    allow_models: tuple[str, ...] | None = None  # policy's `models`, for a run parked on another model
    provider: Provider = Provider()
    engine: EngineChoice = EngineChoice()
    context: tuple[Context, ...] = ()
    outputs: tuple[str, ...]  # the names of outputs; `outputs.enabled` gives the objects
    # Policy's `allow-outputs`, in a plan with `push`, whose announcements are comments and tickets.
    allow_outputs: tuple[str, ...] | None = None
    proposals: Proposals = Proposals()
    labels: tuple[str, ...] = ()  # what the model may put on a ticket
    ticket_labels: tuple[str | int, ...] = ()  # names, or Forgejo's ids
    deny_tools: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    project: Project = msgspec.field(default_factory=Project)  # the keys at the top of the spec
    projects: tuple[Project, ...] = ()  # the named ones, in the order of their names
    # Those with an `image` are in `jobs`, because the forge starts them.
    services: dict[str, Service] = msgspec.field(default_factory=dict)
    sandbox: SandboxRules = SandboxRules()
    instructions: str = ""
    stages: tuple[Stage, ...]
    answer: dict[str, FieldType] = msgspec.field(default_factory=dict)
    after: tuple[AfterJob, ...] = ()
    skills: tuple[Skill, ...] = ()
    mcp: tuple[McpServer, ...] = ()
    jobs: Jobs = msgspec.field(default_factory=Jobs)
    lapses: tuple[Lapse, ...] = ()  # the earliest first
    # For a key such as "limits.turns": the layer that set it, and what was asked if that was lowered.
    origins: dict[str, str] = msgspec.field(default_factory=dict, name="from")
    asked: dict[str, Any] = msgspec.field(default_factory=dict)

    @property
    def policy(self) -> str:
        """The names of the plan's policies, for display."""
        return ", ".join(self.policies) or "floor"

    @property
    def all_projects(self) -> tuple[Project, ...]:
        """The project at the top of the spec, and then the named ones."""
        return (self.project, *self.projects)

    @property
    def sandboxed_servers(self) -> tuple[McpServer, ...]:
        return tuple(server for server in self.mcp if not server.url)

    @property
    def remote_servers(self) -> tuple[McpServer, ...]:
        return tuple(server for server in self.mcp if server.url)

    @property
    def secret_variables(self) -> tuple[str, ...]:
        """The secrets that the work job gets under their own names, for `setup` and for remote servers."""
        return (*self.project.setup_secrets, *(server.secret for server in self.mcp if server.secret))

    @property
    def has_setup(self) -> bool:
        return any(project.setup for project in self.all_projects)

    @property
    def has_checks(self) -> bool:
        """Whether the repository or one of its projects has `checks`. A stage's own do not count."""
        return any(project.checks for project in self.all_projects)

    def is_final(self, stage: Stage) -> bool:
        """Whether no stage after `stage` may change a file."""
        return all(later.write == "none" for later in self.stages[self.stages.index(stage) + 1 :])

    def policy_allows(self, output: str) -> bool:
        """Whether policy allows an output that the plan itself need not list."""
        return self.allow_outputs is None or output in self.allow_outputs

    def on_day(self, day: date) -> "Plan":
        """Return the plan as it applies on `day`, without the policy exceptions that have expired."""
        if not (lapsed := [each for each in self.lapses if each.until < day.isoformat()]):
            return self
        last = lapsed[-1]
        sandbox = last.sandbox
        if sandbox != self.sandbox and not last.keeps_hosts:
            # A change to the sandbox shows that the exception was for the network.
            sandbox = msgspec.structs.replace(sandbox, hosts=())
        return msgspec.structs.replace(self, limits=last.limits, scan=last.scan, sandbox=sandbox)

    @property
    def workflow(self) -> str:
        """The file name of the strategy's workflow."""
        return f"lockstep-{self.strategy}.yml"

    def branch_for(self, run: str, ticket: int | None) -> str:
        """Return the name of the branch for a run's proposal."""
        name = re.sub(r"[^A-Za-z0-9_-]", "-", run)
        ticket_prefix = f"{ticket}-" if ticket else ""
        return f"{self.proposals.branch_prefix}{self.strategy}/{ticket_prefix}{name}"

    @property
    def candidate_stage(self) -> Stage | None:
        """The stage that several candidates attempt in parallel, or None if there is no such stage."""
        if self.candidates <= 1:
            return None
        return next((stage for stage in reversed(self.stages) if stage.makes_a_fix), None)

    @property
    def runs_tests(self) -> bool:
        return any(stage.goal.runs_tests for stage in self.stages)

    @property
    def measures_score(self) -> bool:
        return any(stage.goal.measures_score for stage in self.stages)

    @property
    def may_keep_behaviour(self) -> bool:
        """Whether a change can have the proof `kept`, because no stage has to show that behaviour changed.

        A stage with `repeat` is there to fix a flaky test, and a strategy that reads alerts to fix one.
        """
        if "alerts" in self.context:
            return False
        return all(stage.goal.may_keep_behaviour and stage.repeat == 1 for stage in self.stages)

    @property
    def writes_reproducer(self) -> bool:
        return any(stage.goal.writes_reproducer for stage in self.stages)

    @property
    def runs_commands(self) -> bool:
        """Whether the run executes code from the repository or the model, and so needs a sandbox."""
        by_model = any(tool in COMMAND_TOOLS for stage in self.stages for tool in stage.tools)
        by_model |= self.engine.is_external
        by_spec = any(stage.checks for stage in self.stages) or bool(self.sandboxed_servers)
        by_spec |= any(project.checks or project.format for project in self.all_projects)
        return self.runs_tests or by_model or by_spec


def plan_path(strategy: str) -> str:
    return f".lockstep/plans/{strategy}.json"
