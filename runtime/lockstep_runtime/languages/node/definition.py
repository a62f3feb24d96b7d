"""JavaScript and TypeScript, with npm, pnpm, Yarn or Bun, and with Turborepo or Nx."""

import json
from collections.abc import Iterable
from functools import partial

from lockstep_runtime.languages.build_cache import BuildCache
from lockstep_runtime.languages.language import (
    Checkout,
    Detection,
    Environment,
    Installation,
    Language,
    Runner,
    StarterSpec,
    SuiteRun,
)
from lockstep_runtime.languages.node import selection
from lockstep_runtime.languages.node.jest_json import read_jest_json

# A result from a task runner's cache would name no tests, and would say nothing about a flaky one.
_TASK_RUNNER_ENV = {
    "TURBO_FORCE": "true",
    "TURBO_ENV_MODE": "loose",  # In strict mode a task gets none of the variables that make it report.
    "TURBO_TELEMETRY_DISABLED": "1",
    "TURBO_NO_UPDATE_NOTIFIER": "1",
    "NX_SKIP_NX_CACHE": "true",
    "NX_DAEMON": "false",
    "NX_NO_CLOUD": "true",
}


def _examine(checkout: Checkout) -> Iterable[Detection]:
    from lockstep_runtime.languages.node.package import examine  # only `init` needs this module

    return examine(checkout)


def _prefix(installation: Installation) -> Environment:
    from lockstep_runtime.languages.node.prefix import create  # only the work job needs this module

    return create(installation)


def _reporter_env(run: SuiteRun) -> dict[str, str]:
    files = {"report": selection.RESULTS, "selection": selection.SELECTION, "testFiles": selection.TEST_FILES}
    settings = {"root": str(run.root)} | {key: str(run.scratch / name) for key, name in files.items()}
    return {"LOCKSTEP_NODE": json.dumps(settings)}


LANGUAGE = Language(
    starter=StarterSpec(
        name="Node",
        marks=("package.json",),
        sources=(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx"),
        spec={},
        examine=_examine,
        reads=(
            "package.json",
            "pnpm-workspace.yaml",
            "pnpm-lock.yaml",
            "yarn.lock",
            ".bun-version",
            "turbo.json",
            "turbo.jsonc",
        ),
    ),
    runner=Runner("node", read_jest_json, file=selection.RESULTS, env=_reporter_env, yields_to=("junit",)),
    test_files=(
        "*.test.*",
        "*.spec.[jt]s",
        "*.spec.[jt]sx",
        "*.spec.[cm][jt]s",
        "*_test.[jt]s",
        "test.[jt]s",
        "test.[cm][jt]s",
        "*.test-d.ts",
    ),
    unit_suffixes=(".js", ".ts", ".mjs", ".cjs"),
    runner_config=(
        *(
            "package.json",
            ".npmrc",
            "jest.config.*",
            "vitest.config.*",
            "vitest.workspace.*",
            "vite.config.*",
        ),
        *(".mocharc*", "ava.config.*", "karma.conf.*", "playwright.config.*"),
        *("jasmine.json", "jasmine.mjs", "**/spec/support/jasmine.js"),
        *("turbo.json", "turbo.jsonc", "nx.json"),
    ),
    litter=(
        "node_modules/",
        ".nyc_output/",
        ".eslintcache",
        "*.tsbuildinfo",
        ".turbo/",
        "**/.nx/cache/",
        "**/.nx/workspace-data/",
    ),
    setup_variables="NVM_* VOLTA_HOME npm_config_* NPM_CONFIG_* PNPM_* YARN_* COREPACK_*",
    installations=("lib/node_modules", "include/node"),
    marks=("package.json",),
    selector=selection.SELECTOR,
    environment=_prefix,
    caches={
        ".yarn/berry/cache": ("$XDG_DATA_HOME/yarn/berry/cache",),
        ".local/share/pnpm/store": ("$PNPM_HOME/store", "$XDG_DATA_HOME/pnpm/store"),
        ".cache/node/corepack": ("$COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"),
    },
    env={"npm_config_update_notifier": "false", "COREPACK_DEFAULT_TO_LATEST": "0", **_TASK_RUNNER_ENV},
    # Jest does not notice a change to a transformer or a Babel plugin, so no other tree gets these.
    build_caches=(BuildCache(place="scratch", globs=("/tmp/jest*/jest-transform-cache-*/",)),),
)
NODE_TEST = Language(
    runner=Runner(
        "node-test",
        partial(read_jest_json, runner="node-test"),
        file=selection.TEST_FILES,
        yields_to=("junit",),
    )
)
