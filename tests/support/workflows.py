"""Plans in every shape that changes a workflow, and workflows read back as data."""

from ruamel.yaml import YAML

from lockstep.spec.strategy import built_ins
from lockstep.workflow import render
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.plan import (
    READING_TOOLS,
    AfterJob,
    ContainerPort,
    EngineChoice,
    Identity,
    Jobs,
    Limits,
    McpServer,
    PinnedRuntime,
    Project,
    Provider,
    SandboxRules,
    Service,
    Stage,
    Triggers,
)
from support.plans import make_plan
from support.specs import plan_of

_READS = (Stage("read", "Read it.", tools=READING_TOOLS),)
_PIN = "5fda3b95a4ea91299a34e894583c3862153e4b97"

SHAPES = {
    **{name: {} for name in built_ins()},
    "lowered": {
        "limits": Limits(turns=12, budget_usd=2.5, minutes=7.5),
        "scan": "block",
        "origins": {"limits.turns": "acme", "scan": "acme", "limits.minutes": "lockstep.yml"},
        "asked": {"limits.turns": 40},
    },
    "shadow": {"mode": "shadow"},
    "review-by-label": {
        "strategy": "review",
        "on": Triggers(label="ai-review", pull_request=True),
        "outputs": ("review",),
        "stages": _READS,
    },
    "by-hand": {"strategy": "ask", "on": Triggers(manual=True), "outputs": ("comment",), "stages": _READS},
    "federation": {"provider": Provider(secret=None, federation_rule="fdrl_1", organization="org_1")},
    "bedrock": {
        "provider": Provider("bedrock", secret=None, region="eu-west-1", role="arn:aws:iam::1:role/x")
    },
    "vertex": {"provider": Provider("vertex", secret=None, project="p", identity_provider="projects/1/x")},
    "compatible": {"provider": Provider("compatible", url="http://127.0.0.1:8080", secret="GATEWAY_KEY")},
    "codex": {"engine": EngineChoice("codex"), "provider": Provider("openai", secret="OPENAI_API_KEY")},
    "app": {"jobs": Jobs(identity=Identity(app_id="Iv23liExample", key_secret="APP_KEY"))},
    "bot": {"jobs": Jobs(identity=Identity(token_secret="BOT_TOKEN"))},
    "pinned-runtime": {
        "jobs": Jobs(
            runtime=PinnedRuntime("https://example.com/lockstep_ci-0.1.0-py3-none-any.whl", "ab" * 32)
        )
    },
    "services": {
        "services": {
            "cache": Service(6379, use="redis"),
            "db": Service(5432, use="postgres", extensions=("vector",)),
            "legacy": Service(3306, use="mysql"),
        },
        "sandbox": SandboxRules(container_ports=(ContainerPort("search", 9200, 9200, is_fixed=False),)),
        "jobs": Jobs(services={"search": {"image": f"search:1@sha256:{'3' * 64}", "ports": ["9200"]}}),
    },
    "remote-mcp": {
        "mcp": (McpServer("tracker", "", ("search",), url="https://example.com/mcp", secret="TRACKER_TOKEN"),)
    },
    "mirrors": {
        "jobs": Jobs(
            action_mirrors={
                "actions/checkout": "acme/checkout",
                "actions/download-artifact": "acme/download-artifact",
                "actions/upload-artifact": "acme/upload-artifact",
                "astral-sh/setup-uv": "acme/setup-uv",
            }
        )
    },
    "after": {
        "after": (
            AfterJob("page", "ci/page.sh", when=("succeeded", "failed"), secrets=("PAGER_URL",)),
            AfterJob(
                "track",
                "import os\nprint(os.environ['PROJECT'])\n",
                shell="python",
                permissions={"issues": "write", "id-token": "write"},
                env={"PROJECT": "OPS", "SITE": "${{ vars.SITE }}"},
                runs_on=("ubuntu-22.04",),
                minutes=3,
            ),
        )
    },
    "surroundings": {
        "project": Project(test="make test", setup_secrets=("NPM_TOKEN",)),
        "mcp": (McpServer("docs", "docs-server", ("find",)),),
        "jobs": Jobs(
            runs_on=("ubuntu-22.04",),
            write_runs_on=("ubuntu-24.04",),
            container={
                "image": f"node:22@sha256:{'1' * 64}",
                "options": "--cpus 2",
                "credentials": {
                    "username": "${{ vars.REGISTRY_USER }}",
                    "password": "${{ secrets.REGISTRY_TOKEN }}",
                },
            },
            services={
                "db": {
                    "image": f"postgres:17@sha256:{'2' * 64}",
                    "env": {"POSTGRES_HOST_AUTH_METHOD": "trust"},
                    "ports": ["5432:5432"],
                }
            },
            before=(
                {"uses": f"actions/setup-python@{_PIN}", "with": {"python-version": "3.10"}},
                {"name": "Build tools", "run": "cd tools\nmake\n"},
            ),
        ),
    },
}
CASES = [
    (forge, shape)
    for forge in ("github", "forgejo")
    for shape in SHAPES
    if (forge, shape) not in (("forgejo", "app"), ("forgejo", "mend"), ("forgejo", "mirrors"))
]


def shaped(forge, shape):
    if shape in built_ins():
        return plan_of(f"forge: {forge}\ntest: make test\nscore: make score\nstrategies:\n  {shape}:\n")
    return make_plan(forge=forge, **SHAPES[shape])


def text_of(plan, name=None):
    forge = FORGES[plan.forge]
    return render.files({plan.strategy: plan}, forge)[
        f"{forge.workflow.folder}/{name or plan.workflow}"
    ].decode()


def parsed(text):
    return YAML(typ="safe", pure=True).load(text)
