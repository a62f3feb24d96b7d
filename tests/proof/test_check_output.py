"""What a check reports on a change and not on the base, from real linters and from samples of others."""

import subprocess
import sys

import pytest

from lockstep_runtime.proof.reading.check_output import new_findings

OLD = "import os\n\n\ndef half(number: int) -> int:\n    return number / 2\n"
MOVED = '"""Halves."""\n\n' + OLD.replace("\n\n\n", "\n\nLIMIT = 3\n\n\n")
WORSE = MOVED + "\n\ndef name() -> int:\n    return missing\n"


@pytest.mark.parametrize(
    "tool",
    [
        "ruff check --isolated --select F",
        "ruff check --isolated --select F --output-format concise",
        "ruff check --isolated --select F --output-format grouped",
        "ruff check --isolated --select F --output-format github",
        pytest.param("mypy --pretty .", marks=pytest.mark.slow),
    ],
)
def test_a_real_linter_s_moved_findings_are_old_and_its_added_one_is_new(tool, tmp_path):
    def output(source):
        (tmp_path / "calc.py").write_text(source)
        command = [sys.executable, "-m", *tool.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 1
        return done.stdout

    before = output(OLD)
    assert new_findings(before, output(MOVED), ["calc.py"], ["calc.py"]) == []
    (finding,) = new_findings(before, output(WORSE), ["calc.py"], ["calc.py"])
    assert "calc.py" in finding
    assert "missing" in finding


PATHS = ["web/src/a.ts", "web/src/b.ts", "main.go", "util.go", "Makefile"]


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        pytest.param(
            "/w/src/a.ts\n  1:7  error  'x' is unused  no-unused-vars\n\n1 problem",
            "/w/src/a.ts\n  4:7  error  'x' is unused  no-unused-vars\n\n"
            "/w/src/b.ts\n  2:1  error  Unexpected var  no-var\n\n2 problems",
            ["b.ts 2:1 error Unexpected var no-var"],
            id="rows under a file's name",
        ),
        pytest.param(
            "src/b.ts(1,1): error TS2304: Cannot find name 'x'.",
            "src/a.ts(9,2): error TS2554: Expected 2 arguments.\n"
            "src/b.ts(3,1): error TS2304: Cannot find name 'x'.",
            ["src/a.ts(9,2): error TS2554: Expected 2 arguments."],
            id="a caller that the change does not touch",
        ),
        pytest.param("util.go\n", "main.go\nutil.go\n", ["main.go"], id="a formatter's list of files"),
        pytest.param(
            "main.go:9:2: unchecked error",
            "main.go:3:2: unchecked error\nmain.go:9:2: unchecked error",
            ["main.go:3:2: unchecked error"],
            id="one more of the same",
        ),
        pytest.param(
            "main.go:9:2: unchecked error",
            "main.go:9:2: unused value",
            ["main.go:9:2: unused value"],
            id="one finding for another",
        ),
        pytest.param(
            "main.go:1:1: a\nutil.go:1:1: b\nmain.go 12ms\n/tmp/x8f/out.log:1: c\n[Makefile:3] Error 1",
            "util.go:1:1: b\nmain.go:1:1: a\nmain.go 9.5ms\n/tmp/k2q/out.log:1: c\n[Makefile:3] Error 1",
            [],
            id="order, times and temporary files",
        ),
        pytest.param("main.go:1:1: a\nutil.go:1:1: b", "util.go:1:1: b", [], id="fewer findings"),
        pytest.param("", "", [], id="no output"),
    ],
)
def test_only_findings_that_the_base_lacks_are_new(before, after, new):
    assert new_findings(before, after, PATHS, ["web/src/b.ts", "main.go"]) == new


@pytest.mark.parametrize(
    "path", ["pages/[id].tsx", "app/(shop)/[...slug].tsx", "routes/users.$id.tsx", "src/test/a.tsx"]
)
@pytest.mark.parametrize("form", ["{}(3,5): error TS2304", "check test: {}:3:5 error", "/w/{}\n  3:5  error"])
def test_a_finding_is_seen_whatever_the_repositorys_files_are_called(path, form):
    old = "old.ts:1:1 error"
    paths = ["old.ts", "script/test", "script/check", path]
    assert len(new_findings(old, f"{old}\n{form.format(path)}", paths, [])) == 1


@pytest.mark.parametrize("form", ["{}:{}:1: F401 os is unused", "/w/{}\n  {}:1  error  os is unused"])
@pytest.mark.parametrize("new", ["src/sums.py", "lib/calc.py"])
def test_a_finding_that_moves_to_a_new_file_with_its_code_is_not_new(form, new):
    old = "src/calc.py"
    before, moved = form.format(old, 1), form.format(new, 4)
    assert new_findings(before, moved, [old], [old, new]) == []
    assert len(new_findings(before, f"{before}\n{moved}", [old], [old, new])) == 1
