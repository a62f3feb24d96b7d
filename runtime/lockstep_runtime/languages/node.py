"""JavaScript and TypeScript, with npm, pnpm or Yarn. Each runner is made to write JUnit XML."""

from lockstep_runtime.languages.language import Language, Rule, Starter

_NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    "--test-reporter=junit --test-reporter-destination=junit.xml"
)
_VITEST = "npm test -- --reporter=default --reporter=junit --outputFile.junit=junit.xml"
_JEST = (
    "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true JEST_JUNIT_TITLE={title} JEST_JUNIT_CLASSNAME={filepath} "
    "npm test -- --reporters=default --reporters=./node_modules/.lockstep/node_modules/jest-junit"
)
_NO_REPORT = (
    "Have `npm test` write JUnit XML and name it in `reports`; with exit codes alone a proof is weak."
)


def _runner(script: str, add: str = "", **spec: object) -> Rule:
    return Rule(
        f"package.json:scripts.test={script}", "runner", spec={"reports": "junit.xml", **spec}, add=add
    )


LANGUAGE = Language(
    starter=Starter(
        name="Node with npm",
        marks=("package.json",),
        sources=(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx"),
        spec={"setup": "npm install", "test": "npm test"},
        rules=(
            Rule(
                "pnpm-lock.yaml",
                group="install",
                name="Node with pnpm",
                spec={"setup": "npx --yes pnpm install --frozen-lockfile"},
            ),
            Rule(
                "yarn.lock",
                group="install",
                name="Node with Yarn",
                spec={"setup": "npx --yes corepack yarn install"},
            ),
            Rule("package-lock.json", group="install", spec={"setup": "npm ci"}),
            _runner(r"^(?!.*--test-reporter).*\s--test\b", env={"NODE_OPTIONS": _NODE_REPORTERS}),
            _runner(r"\bvitest\b[^&;|]*$", test=_VITEST),
            _runner(
                r"\bmocha\b[^&;|]*$", test="npm test -- --reporter xunit --reporter-option output=junit.xml"
            ),
            _runner(
                r"\bjest\b[^&;|]*$", "&& npm install --prefix node_modules/.lockstep jest-junit", test=_JEST
            ),
            Rule("package.json:scripts.test=^(?!.*no test specified).", "runner", note=_NO_REPORT),
            Rule(
                "package.json",
                "runner",
                spec={"reports": "junit.xml", "test": f"node --test {_NODE_REPORTERS}"},
            ),
        ),
    ),
    test_files=(
        "*.test.*",
        "*.spec.[jt]s",
        "*.spec.[jt]sx",
        "*.spec.[cm][jt]s",
        "*_test.[jt]s",
        "test.[jt]s",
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
    ),
    litter=("node_modules/", ".nyc_output/", ".eslintcache", "*.tsbuildinfo"),
    setup_variables="NVM_* VOLTA_HOME npm_config_* NPM_CONFIG_* PNPM_* YARN_* COREPACK_*",
    installations=("lib/node_modules", "include/node"),
    marks=("package.json",),
    caches={
        ".local/share/pnpm/store": ("$PNPM_HOME/store", "$XDG_DATA_HOME/pnpm/store"),
        ".cache/node/corepack": ("$COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"),
    },
    env={"npm_config_update_notifier": "false", "COREPACK_DEFAULT_TO_LATEST": "0"},
)
