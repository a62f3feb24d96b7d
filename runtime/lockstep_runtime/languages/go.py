"""Go, with `go test -json`."""

import re
from collections import defaultdict

from lockstep_runtime.formats import Frozen
from lockstep_runtime.languages import go_modules
from lockstep_runtime.languages.build_cache import BuildCache
from lockstep_runtime.languages.language import Language, Runner, Selector, StarterSpec, SuiteRun
from lockstep_runtime.languages.reports import MESSAGE_CHARACTERS, Outcome, SuiteReport, Test, json_lines
from lockstep_runtime.languages.selection import Narrowing, Selection, fits_in_argument, shim_script

_TEST_FUNCTION = re.compile(r"^func\s+((?:Test|Example|Fuzz)\w*)\s*\(", re.MULTILINE)
_BUILD_CACHE = BuildCache(
    place="scratch",
    globs=("/home/.cache/go-build/",),
    shared_with="workspace",
    # Go keeps test results here too, and ignores those from before this time, which is in the year 2255.
    # Unlike `-count=1` in GOFLAGS, that still holds if the spec or a script sets GOFLAGS itself.
    settings=(("home/.cache/go-build/testexpire.txt", f"{9 * 10**18}\n"),),
)
# With an empty cache, these linters analyse every dependency, and the standard library too.
_LINTER_CACHE = BuildCache(
    place="scratch",
    globs=("/home/.cache/golangci-lint/", "/home/.cache/staticcheck/"),
    shared_with="replays",
)


class _GoLine(Frozen, frozen=True, rename="pascal"):
    action: str
    package: str = ""
    import_path: str = ""
    test: str = ""
    output: str = ""


def read_go(output: str) -> SuiteReport | None:
    """Parse the output of `go test -json`. Return None if it reports no test or package."""
    outcomes: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
    printed: dict[tuple[str, str], list[str]] = defaultdict(list)
    results: dict[tuple[str, str], Outcome] = {}
    for line in json_lines(output.split("\n"), _GoLine):
        key = (line.package or line.import_path.split(" ")[0].removesuffix(".test"), line.test)
        printed[key].append(line.output)
        if line.action == "run":
            results[key] = "failed"  # until a result follows, because a test that crashes reports none
        elif line.action in outcomes:
            results[key] = outcomes[line.action]
    # Before Go 1.24 a build failure is plain text.
    for package in re.findall(r"^FAIL\s+(\S+) \[(?:build|setup) failed\]", output, re.MULTILINE):
        results[package, ""] = "failed"
    tests = []
    for (package, name), outcome in results.items():
        if name:
            message = "".join(printed[package, name])[:MESSAGE_CHARACTERS] if outcome != "passed" else ""
            top, slash, _ = name.partition("/")
            function = f"{package}::{top}{slash}"
            address = tuple(name.split("/"))
            tests.append(
                Test(f"{package}::{name}", outcome, top, function, package, message, address=address)
            )
    explained = {test.unit for test in tests if test.outcome == "failed"}
    broken = {
        package: "".join(printed[package, ""])[:MESSAGE_CHARACTERS]
        for (package, name), outcome in results.items()
        if not name and outcome == "failed" and package not in explained
    }
    return SuiteReport("go", tuple(tests), broken) if results else None


def go_as_text(output: str) -> str:
    """Return what `go test` would have printed without -json."""
    lines = output.splitlines(keepends=True)
    return "".join(next((each.output for each in json_lines([line], _GoLine)), line) for line in lines)


def run_pattern(selection: Selection) -> str:
    """Return the value of `-run` for the selection, or "" if it would be too long for a command line."""
    defined = {name for text in selection.files.values() for name in _TEST_FUNCTION.findall(text)}
    in_files = {(name,) for name in (defined & selection.names or defined)}
    exact = {test.address for test in selection.tests}
    top_level = {address[:1] for address in exact}
    for addresses in [top_level] if selection.broad else [exact, top_level]:
        # Go splits a pattern at each `|` and then at each `/`, and matches one part for each level.
        levels = (map(re.escape, address) for address in sorted(addresses | in_files))
        pattern = "|".join("/".join(f"^{name}$" for name in names) for names in levels) or "^$"
        if fits_in_argument(pattern):
            return pattern
    return ""


def _narrow(run: SuiteRun, selection: Selection) -> Narrowing:
    """Select packages with a shim, which saves linking the others' tests, and select tests with `-run`."""
    pattern = run_pattern(selection)
    flags = run.env.get("GOFLAGS", "")
    packages = {test.unit for test in selection.tests}
    folders = {str((run.root / path).parent) for path in selection.files}
    settings = {"pattern": pattern, "flags": flags, "wanted": "\n".join(sorted(packages | folders))}
    return Narrowing(
        # This still selects the tests if the command names Go by its full path, and so avoids the shim.
        env={"GOFLAGS": f"{flags} -run={pattern}"} if pattern else {},
        shims={"go": shim_script("go.sh", settings)},
    )


LANGUAGE = Language(
    starter=StarterSpec(
        name="Go",
        marks=("go.mod", "go.work"),
        sources=(".go",),
        spec={},
        examine=go_modules.examine,
        reads=("go.work",),
    ),
    runner=Runner("go", read_go, as_text=go_as_text),
    selector=Selector(("go",), ("_test.go",), _narrow),
    test_files=("*_test.go",),
    runner_config=("go.mod", "go.work"),
    variables="GOROOT",
    setup_variables="""
        GOPATH GOMODCACHE GOCACHE GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB GOFLAGS GOTOOLCHAIN CGO_*
    """,
    installations=("pkg/tool",),
    marks=("go.mod", "go.work"),
    caches={"go/pkg/mod": ("$GOMODCACHE", "$GOPATH/pkg/mod")},
    # A cached result would make a rerun say nothing about flakes.
    env={"GOFLAGS": "-count=1 -buildvcs=false", "GOCACHE": "~/.cache/go-build"},
    build_caches=(_BUILD_CACHE, _LINTER_CACHE),
)
