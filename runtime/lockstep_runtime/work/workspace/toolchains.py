"""What the runtime knows of toolchains: where each keeps its downloads, and what its test runs leave."""

import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lockstep_runtime.plan import Plan
from lockstep_runtime.rules.paths import matches


@dataclass(frozen=True)
class Toolchain:
    marks: tuple[str, ...]  # a repository that holds one of these files uses it
    # Paths under the home folder, each with the other places where the job may keep it, in order.
    caches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    settings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # unless they hold a credential
    # For a cache that its tool locks: the globs of what is shared, so that the folders around stay writable.
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)  # in the sandbox; ~ is its home folder
    litter: tuple[str, ...] = ()
    # Build outputs of the base's test run, which every later run starts with: under ~, or under `dir`.
    warm: tuple[str, ...] = ()


EVERY_PROJECT = Toolchain(
    marks=("*",),
    env={"CI": "true", "NO_COLOR": "1", "UV_NO_SYNC": "1", "UV_PYTHON_DOWNLOADS": "never"},
    litter=(
        *("__pycache__/", "*.py[co]", "*.egg-info/", ".eggs/", ".pytest_cache/", ".hypothesis/"),
        *(".mypy_cache/", ".ruff_cache/", ".tox/", ".nox/", ".coverage", ".coverage.*", "htmlcov/"),
        *("node_modules/", ".nyc_output/", ".eslintcache", "*.tsbuildinfo", ".DS_Store"),
    ),
)
TOOLCHAINS = (
    EVERY_PROJECT,
    Toolchain(
        marks=("package.json",),
        caches={
            ".local/share/pnpm/store": ("$PNPM_HOME/store", "$XDG_DATA_HOME/pnpm/store"),
            ".cache/node/corepack": ("$COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"),
        },
        env={"npm_config_update_notifier": "false", "COREPACK_DEFAULT_TO_LATEST": "0"},
    ),
    Toolchain(
        marks=("go.mod",),
        caches={"go/pkg/mod": ("$GOMODCACHE", "$GOPATH/pkg/mod")},
        # A cached result would make a rerun say nothing about flakes.
        env={"GOFLAGS": "-count=1 -buildvcs=false", "GOCACHE": "~/.cache/go-build"},
        warm=("~/.cache/go-build",),
    ),
    Toolchain(
        marks=("Cargo.toml",),
        caches={".cargo/registry": ("$CARGO_HOME/registry",), ".cargo/git": ("$CARGO_HOME/git",)},
        settings={".cargo/config.toml": ("$CARGO_HOME/config.toml",)},
        env={"CARGO_NET_OFFLINE": "true", "CARGO_TERM_COLOR": "never"},
        warm=("target",),
    ),
    Toolchain(
        marks=("pom.xml",),
        caches={".m2/repository": (), ".m2/wrapper": ()},
        settings={".m2/settings.xml": ()},
        # Java reads the home folder from the user database, not from HOME.
        env={"MAVEN_OPTS": "-Duser.home=~ -Djava.io.tmpdir=~", "MAVEN_USER_HOME": "~/.m2"},
    ),
    Toolchain(
        marks=("*.gradle", "*.gradle.kts"),
        caches={
            ".gradle-shared/modules-2": (
                "$GRADLE_USER_HOME/caches/modules-2",
                "$HOME/.gradle/caches/modules-2",
            ),
            ".gradle/wrapper/dists": ("$GRADLE_USER_HOME/wrapper/dists",),
        },
        parts={".gradle/wrapper/dists": ("*/*/*.ok", "*/*/gradle-*/lib")},
        env={"GRADLE_USER_HOME": "~/.gradle", "GRADLE_RO_DEP_CACHE": "~/.gradle-shared"},
        litter=(".gradle/",),
    ),
)

_CREDENTIAL = re.compile(r"token|passw|passphrase|secret|authorization|privatekey|://[^/\s]*@", re.IGNORECASE)
_PROGRAM = re.compile(r"""(?:^|[\s;&|(])(?:"(/[^"]*)"|'(/[^']*)'|(/[^\s;&|)]*))""")


def named_program_folders(plan: Plan) -> list[str]:
    """The `bin` folders of the programs that the plan's commands name by absolute path."""
    checks = (check for stage in plan.stages for check in stage.checks)
    commands = "\n".join(filter(None, (plan.project.test, plan.project.score, *checks)))
    paths = (Path("".join(spellings)) for spellings in _PROGRAM.findall(commands))
    return [str(path.parent) for path in paths if path.parent.name == "bin" and shutil.which(path)]


def used_by(paths: Iterable[str]) -> tuple[Toolchain, ...]:
    names = {path.rpartition("/")[2] for path in paths}
    return tuple(
        each
        for each in TOOLCHAINS
        if each is EVERY_PROJECT or any(matches(each.marks, name) for name in names)
    )


def shared_files(toolchains: Iterable[Toolchain], env: Mapping[str, str]) -> dict[str, Path]:
    """For a path under the sandbox's home folder, the job's own file or folder that appears there."""
    shared: dict[str, Path] = {}
    for toolchain in toolchains:
        for name, elsewhere in {**toolchain.caches, **toolchain.settings}.items():
            place = _first_existing((*elsewhere, f"$HOME/{name}"), env)
            if place is None:
                continue
            if name in toolchain.parts:
                found = (part for glob in toolchain.parts[name] for part in place.glob(glob))
                shared |= {f"{name}/{part.relative_to(place)}": part for part in found}
            elif name in toolchain.caches or not _CREDENTIAL.search(place.read_text(errors="replace")):
                shared[name] = place
    return shared


def _first_existing(places: Iterable[str], env: Mapping[str, str]) -> Path | None:
    for place in places:
        variable, _, rest = place[1:].partition("/")
        if (value := env.get(variable, "").split(":")[0]) and Path(value, rest).exists():
            return Path(value, rest)
    return None


def sandbox_env(toolchains: Iterable[Toolchain], home: Path) -> dict[str, str]:
    return {name: value.replace("~", str(home)) for each in toolchains for name, value in each.env.items()}
