"""The programs that CI commonly runs, and the role that each has in a spec."""

import re
from dataclasses import dataclass
from enum import Enum, auto

# The names of the languages' `StarterSpec`s.
PYTHON, NODE, GO, RUST, MAVEN, GRADLE = "Python", "Node", "Go", "Rust", "Maven", "Gradle"
BUN = "Bun"  # not a language of its own, but CI may name its version

BROWSER = "a browser or end-to-end suite"
NEEDS_NETWORK = "needs the network"
NEEDS_DOCKER = "needs Docker or a cluster"
MEASURES_SPEED = "measures speed or fuzzes"
RELEASES = "packages or releases"
OTHER_LANGUAGE = "a language that `init` does not know, so write its `setup` and `test` yourself"


class Role(Enum):
    TEST = auto()
    CHECK = auto()
    INSTALL = auto()  # installs the project or a tool
    PREPARE = auto()  # makes files that the tests need, once
    BUILD = auto()  # compiles the project, so it has to be repeated after a change
    MIGRATE = auto()  # fills a database, so it has to be repeated for each fresh service
    SYSTEM = auto()  # installs packages of the operating system
    SERVICE = auto()
    LEFT_OUT = auto()
    UNKNOWN = auto()
    NOISE = auto()  # prints something, or does what lockstep does anyway


@dataclass(frozen=True)
class Tool:
    role: Role
    language: str = ""
    name: str = ""
    reason: str = ""  # why it is left out


_PACKAGE_MANAGER = r"(npm|pnpm|yarn|bun)"
_MAVEN = r"(?:\./)?mvnw?\b"
_GRADLE = r"(?:\./)?gradlew?\b"
_DJANGO = r"(\S*manage\.py|django-admin|django)"

# Each pattern is matched against the start of a command, and the first match wins.
_PATTERNS: tuple[tuple[str, Role, str], ...] = (
    (r".* (--version|--help)$|\S+ (-[vV]|version|env|info)$|(node|python[\d.]*) -[cep] ", Role.NOISE, ""),
    (r"(mkdir|touch|echo) .*(coverage|reports?|results)\b|\S+ (-vV|show)$", Role.NOISE, ""),
    (r"(echo|printf|cat) [^|]*>>? *[\w.][\w./-]*( |$|\n)", Role.PREPARE, ""),
    (
        r"(echo|printf|cat|grep|ls|pwd|which|set|unset|sleep|true|exit|env|printenv|date|df|du|tree)\b",
        Role.NOISE,
        "",
    ),
    (
        r"(source|\.|deactivate|trap|shift|:|\[\[?|test|rm|pg_isready|wait|command|type|-\w)( |$)",
        Role.NOISE,
        "",
    ),
    (
        r"git (--no-pager )?(config|status|diff|log|fetch|show|rev-parse)\b|(uv )?(venv|virtualenv)\b",
        Role.NOISE,
        "",
    ),
    (r"(uv )?pip3? (list|freeze|show|cache|config|check)\b|uv (python|cache|tree)\b", Role.NOISE, ""),
    (
        rf"({_PACKAGE_MANAGER}|poetry|pdm) (config|cache|store|ls|list|env|set|self)\b|corepack\b",
        Role.NOISE,
        "",
    ),
    (r"(apt(-get)?|apk) (-\S+ )*(update|clean)|rustup\b|(pre-commit|prek) install", Role.NOISE, ""),
    (
        r"go (build|mod verify)\b|cargo (build|fetch|clean)\b|docker[ -]compose .*\b(down|logs|ps|pull)\b",
        Role.NOISE,
        "",
    ),
    (r"apt(-get)? (-\S+ )*install\b", Role.SYSTEM, ""),
    (r"docker[ -]compose .*\bup\b|docker run .*(-d|--detach)\b", Role.SERVICE, ""),
    (r"(systemctl start|service) (postgres|mysql|maria|redis)|redis-server\b", Role.SERVICE, ""),
    (r"(uv )?pip3? install\b|uv (sync|tool install)\b|pipx install\b", Role.INSTALL, PYTHON),
    (r"(poetry|pipenv|pdm) (install|sync)\b", Role.INSTALL, PYTHON),
    (
        rf"{_PACKAGE_MANAGER} (install|i|ci|clean-install|add|global add)( |$)|yarn( -\S+)*$",
        Role.INSTALL,
        NODE,
    ),
    (r"go (install \S+@|mod download|get\b)", Role.INSTALL, GO),
    (r"(pytest|py\.test|unittest|nose2|nosetests)\b|\S*run_?tests?\.py|\S*setup\.py test", Role.TEST, PYTHON),
    (rf"{_DJANGO} test\b|hatch (test|run \S*(test|cov))", Role.TEST, PYTHON),
    (r"(jest|vitest|_?mocha|ava|tape?|jasmine|uvu|borp)( |$)|(node|tsx) .*--test( |$)", Role.TEST, NODE),
    (
        r"(bun|react-scripts|craco|ng|node ace) test\b|vue-cli-service test:unit|node \S*.*/jest\b",
        Role.TEST,
        NODE,
    ),
    (r"go test\b|gotestsum\b|ginkgo\b|richgo test\b", Role.TEST, GO),
    (r"cargo (\+\S+ )?(test|nextest run|llvm-cov|tarpaulin)\b", Role.TEST, RUST),
    (rf"{_MAVEN}(?!.*(skipTests|test\.skip)).* (test|verify|package|install)( |$)", Role.TEST, MAVEN),
    (rf"{_GRADLE}(?!.*-x test).* (\S*:)?(test|check|build)( |$)", Role.TEST, GRADLE),
    (rf"{_DJANGO} migrate\b|alembic .*upgrade|flask db upgrade|aerich upgrade", Role.MIGRATE, PYTHON),
    (
        r"prisma (migrate|db)|(sequelize|sequelize-cli|knex|typeorm|drizzle-kit) .*(migrat|push|seed)",
        Role.MIGRATE,
        NODE,
    ),
    (r"(psql|createdb|createuser|mysql|mariadb)\b", Role.MIGRATE, ""),
    (
        rf"{_DJANGO} (collectstatic|compilemessages|compress|compilejsi18n)\b|pybabel compile",
        Role.PREPARE,
        PYTHON,
    ),
    (r"prisma generate|svelte-kit sync|nux[it] prepare|(npm|pnpm) rebuild", Role.PREPARE, NODE),
    (r"(cp|mkdir|touch|ln|chmod|mv)( (?![/~$\"'])\S+)+$", Role.PREPARE, ""),
    (r"go run \S*.*migrat|(migrate|goose|dbmate|tern) .*\b(up|migrate)\b", Role.MIGRATE, GO),
    (r"go generate\b", Role.PREPARE, GO),
    (r"\S*setup\.py build_ext|maturin develop", Role.BUILD, PYTHON),
    (r"(vite|next|nux[it]|ng|react-scripts|astro|vue-cli-service) build\b|webpack\b", Role.BUILD, NODE),
    (r"(rollup|tsup|tsdown|esbuild|babel|unbuild|obuild|nest build|swc)\b", Role.BUILD, NODE),
)

# The first group names the check, so that `doctor` can recognise it under other options.
_CHECKS: tuple[tuple[str, str], ...] = (
    (
        r"(ruff format|ruff|black|isort|flake8|pylint|mypy|(?:based)?pyright|pyflakes|pycodestyle)( |$)",
        PYTHON,
    ),
    (
        r"(pydocstyle|bandit|codespell|yamllint|djlint|vulture|ty check|pyrefly|lint-imports|deptry)( |$)",
        PYTHON,
    ),
    (r"(?:\S*manage\.py|django-admin) (check|makemigrations(?=.* --check))", PYTHON),
    (r"(alembic check|compileall|py_compile)\b", PYTHON),
    (r"(node --check) ", NODE),
    (r"(eslint|prettier|biome|oxlint|oxfmt|stylelint|jshint|standard|xo|tslint|knip|dprint)( |$)", NODE),
    (
        r"(tsc|vue-tsc|tsgo|tsd|tstyche|dtslint|svelte-check|markdownlint(?:-cli2)?|cspell|astro check)( |$)",
        NODE,
    ),
    (r"(next lint|ng lint|nux[it] typecheck|vue-cli-service lint)( |$)", NODE),
    (r"(go vet|golangci-lint|staticcheck|revive|golint|errcheck|gofmt|gofumpt|goimports)( |$)", GO),
    (r"(cargo (?:clippy|fmt|check))( |$)", RUST),
    (rf"{_MAVEN}.* (spotless|checkstyle|pmd|spotbugs|fmt):check", MAVEN),
    (rf"{_GRADLE}.* (spotlessCheck|ktlintCheck|detekt|checkstyle\w*)", GRADLE),
    (r"(shellcheck)( |$)", ""),
)

_LEFT_OUT: tuple[tuple[str, str], ...] = (
    (r"(playwright|cypress|wdio|nightwatch|testcafe|karma|start-server-and-test|test-storybook)\b", BROWSER),
    (r"(coverage|codecov|coveralls|diff-cover|nyc report|c8 report|go tool cover)\b", "reports coverage"),
    (r"(docker|docker-compose|podman|kubectl|helm)\b", NEEDS_DOCKER),
    (
        r"(mkdocs|sphinx-build|sphinx|zensical|typedoc|vitepress|docusaurus|cargo doc)\b",
        "builds documentation",
    ),
    (r"(twine|build|goreleaser|semantic-release|changeset)\b|\S+ (publish|pack)\b", RELEASES),
    (r"(uv|poetry|pdm|hatch|flit) build\b|\S*setup\.py .*dist|pip wheel\b", RELEASES),
    (r"git (add|commit|checkout|tag|reset|stash|clean)\b", "changes the git repository"),
    (r"(curl|wget|gh|git|ssh|aws|pip-audit|safety|govulncheck|snyk|cargo (deny|install))\b", NEEDS_NETWORK),
    (r"\S+ (npm )?audit\b|go mod tidy|(uv|poetry|pdm) (lock|check|add)\b|\S+ dedupe\b", NEEDS_NETWORK),
    (r"cargo \+|cross\b", "needs another toolchain"),
    (
        r"(bundle (exec|install)|rake|\S*rspec|\S*rails|composer|\S*phpunit|dotnet|mix|ctest)\b",
        OTHER_LANGUAGE,
    ),
)

# What the name of a script, a target or a job says about it, for when its commands say nothing.
_END_TO_END_NAME = re.compile(
    r"(?i)e2e|end.to.end|playwright|cypress|selenium|browser|karma|storybook|acceptance"
)
_TEST_NAME = re.compile(r"(?i)(^|[^a-z])(tests?|unit)($|[^a-z])")
_CHECK_NAME = re.compile(
    r"(?i)lint|type-?check|check[:-]?types|(format|fmt|prettier)[:-]check|^(check|types)$"
    r"|^check:(?!.*(cov|link|update|outdated|audit))|^test[:-](types|typescript|dts|format)$"
)


def identify(command: str) -> Tool:
    """Return what a plain command is for. It must not start with a launcher such as `npx` or `uv run`."""
    command = re.sub(r"^python[\d.]* (-[WX] ?\S+ |-[abd-ln-zA-Z]+ )*(-[a-zA-Z]*m )?(?=[^-])", "", command)
    command = re.sub(r"^\S*node_modules/[\w-]+/bin/([\w-]+)\.[cm]?js\b", r"\1", command)
    for pattern, role, language in _PATTERNS:
        if re.match(pattern, command):
            return Tool(role, language)
    for pattern, language in _CHECKS:
        if found := re.match(pattern, command):
            return Tool(Role.CHECK, language, found[1])
    for pattern, reason in _LEFT_OUT:
        if re.match(pattern, command):
            return Tool(Role.LEFT_OUT, reason=reason)
    return Tool(Role.UNKNOWN)


def identify_by_name(name: str, language: str) -> Tool:
    """Return what a script or a target is for, judging only by its name."""
    if is_end_to_end(name):
        return Tool(Role.LEFT_OUT, reason=BROWSER)
    if re.search(r"(?i)(^|[^a-z])(bench|fuzz)", name):
        return Tool(Role.LEFT_OUT, reason=MEASURES_SPEED)
    if _CHECK_NAME.search(name):
        return Tool(Role.CHECK, language, name)
    if _TEST_NAME.search(name):
        return Tool(Role.TEST, language)
    if re.search(r"migrat|(^|[^a-z])db($|[^a-z])|seed|pre_?start", name):
        return Tool(Role.MIGRATE, language)
    is_build = language == NODE and re.match("build|compile", name)
    return Tool(Role.BUILD if is_build else Role.UNKNOWN, language)


def is_end_to_end(name: str) -> bool:
    return bool(_END_TO_END_NAME.search(name))
