"""Compilers' caches stay warm between proof runs, and never carry anything from the model or another tree."""

import os
import re

import pytest

from lockstep_runtime.plan import Project
from lockstep_runtime.workspace import build_caches
from lockstep_runtime.workspace.carried_caches import open_carried_caches
from support import parts
from support.languages import GO, RUST
from support.proof_harness import open_harness
from support.repos import commit, make_repo

DEPS = "target/debug/deps"
CRATE = {"Cargo.toml": "", "src/lib.rs": "old\n", "schema.sql": "old\n"}
PACKAGE = {"shop/price.py": "VALUE = 1\n", "shop/tax.py": "RATE = 1\n", "extra/gone.py": ""}
IMPORT = "python -v -c 'import shop.price, shop.tax, extra.gone; print(\"value\", shop.price.VALUE)'"


@pytest.fixture(autouse=True)
def _every_base_run_is_worth_a_wait(monkeypatch):
    monkeypatch.setattr(build_caches, "_WORTH_WAITING_SECONDS", 0)


def run_on(harness, tree, command):
    with harness.workspace.pristine(tree):
        return harness.sh(command)


def run_on_base(harness, command):
    return run_on(harness, harness.workspace.base_tree, command)


def compiled_modules(output):
    return sorted(re.findall(r"# created '.*/repository/(?:\w+/)*__pycache__/(\w+)\.", output))


def test_a_tree_gets_the_caches_of_the_base_and_of_its_own_runs_and_no_others(tmp_path):
    def visit(name):
        return f"mkdir -p {DEPS} target/tmp; ls {DEPS} target/tmp | xargs; touch {{{DEPS},target/tmp}}/{name}"

    with open_harness(tmp_path, CRATE) as harness:
        run_on_base(harness, visit("base"))
        harness.sh(f"touch {DEPS}/model; echo poison >{DEPS}/base")
        red, green = (harness.write({"src/lib.rs": text}) for text in ("red\n", "green\n"))
        seen = [run_on(harness, tree, visit(name)) for tree, name in [(red, "red"), (green, "green")] * 2]
        assert seen == [
            f"{DEPS}: {names} target/tmp:" for names in ("base", "base", "base red", "base green")
        ]
        assert run_on(harness, green, f"cat {DEPS}/base") == ""
        assert run_on_base(harness, f"ls {DEPS}") == "base"
        assert harness.sh(f"ls {DEPS} | xargs; cat {DEPS}/base") == "base model\npoison"


@pytest.mark.parametrize("crate", ["", "server/"])
def test_a_shared_cache_is_never_part_of_the_change(tmp_path, crate):
    with open_harness(tmp_path, {crate + path: text for path, text in CRATE.items()}) as harness:
        run_on_base(harness, f"mkdir -p {crate}{DEPS}; echo built >{crate}{DEPS}/library")
        tree = harness.write({f"{crate}{DEPS}/library": "poison\n", f"{crate}src/lib.rs": "new\n"})
        assert list(harness.changed()) == [f"{crate}src/lib.rs"]
        assert run_on(harness, tree, f"cat {crate}{DEPS}/library") == "built"


def test_a_file_that_a_run_deleted_from_its_cache_stays_deleted_for_that_tree_alone(tmp_path):
    with open_harness(tmp_path, CRATE) as harness:
        run_on_base(harness, f"mkdir -p {DEPS}; touch {DEPS}/old")
        tree = harness.write({"src/lib.rs": "new\n"})
        run_on(harness, tree, f"mv {DEPS}/old {DEPS}/new")
        assert (run_on(harness, tree, f"ls {DEPS}"), run_on_base(harness, f"ls {DEPS}")) == ("new", "old")


def test_only_the_most_recent_trees_keep_their_caches(tmp_path, monkeypatch):
    monkeypatch.setattr(build_caches, "MOST_TREES", 2)
    with open_harness(tmp_path, CRATE) as harness:
        first, second, third = (harness.write({"src/lib.rs": text}) for text in "123")
        count = f"mkdir -p {DEPS}; echo >>{DEPS}/runs; wc -l <{DEPS}/runs"
        runs = [run_on(harness, tree, count) for tree in (first, second, first, third, first, second)]
    assert runs == ["1", "1", "2", "1", "3", "1"]


def test_files_have_the_same_times_in_every_run_of_a_tree(tmp_path):
    def time_of_source(tree):
        with harness.workspace.pristine(tree):
            return (harness.workspace.root / "src/lib.rs").stat().st_mtime_ns

    with open_harness(tmp_path, CRATE) as harness:
        base = harness.workspace.base_tree
        checked_out = time_of_source(base)
        new_test = harness.write({"tests/new.rs": ""})
        new_schema = harness.write({"schema.sql": "new\n"})
        new_source = harness.write({"src/lib.rs": "new\n"})
        trees = (base, new_test, new_schema, new_source)
        times = [time_of_source(tree) for tree in trees]
        assert [time_of_source(tree) for tree in trees] == times
    assert times[:2] == [checked_out, checked_out]
    # A macro may read the schema without Cargo knowing, so that change makes the sources newer too.
    assert min(times[2:]) > checked_out


@pytest.mark.parametrize("change", [{}, {"src/lib.rs": "new\n"}, {"tests/new.rs": ""}], ids=str)
def test_a_source_that_a_run_rewrote_is_newer_than_what_that_run_built_from_it(tmp_path, change):
    with open_harness(tmp_path, CRATE) as harness:
        tree = harness.write(change)
        run_on(harness, tree, f"echo fixed >src/lib.rs; mkdir -p {DEPS}; touch {DEPS}/built")
        with harness.workspace.pristine(tree):
            source, built = (harness.workspace.root / path for path in ("src/lib.rs", f"{DEPS}/built"))
            assert source.read_text() != "fixed\n"
            assert source.stat().st_mtime_ns >= built.stat().st_mtime_ns


def test_the_bases_build_keeps_its_time_after_another_tree_has_replaced_it(tmp_path):
    def time_of_build(tree):
        with harness.workspace.pristine(tree):
            return (harness.workspace.root / DEPS / "built").stat().st_mtime_ns

    with open_harness(tmp_path, CRATE) as harness:
        run_on_base(harness, f"mkdir -p {DEPS}; touch {DEPS}/built")
        built = time_of_build(harness.workspace.base_tree)
        run_on(harness, harness.write({"src/lib.rs": "red\n"}), f"echo red >{DEPS}/built")
        assert time_of_build(harness.write({"src/lib.rs": "green\n"})) == built


def test_each_project_finds_its_own_cache_after_the_others_have_run(tmp_path):
    files = {f"{name}/{path}": text for name in ("api", "cli") for path, text in CRATE.items()}
    test = f"mkdir -p {DEPS}; echo >>{DEPS}/runs; wc -l <{DEPS}/runs"
    named = tuple(Project(name=name, dir=name, test=test) for name in ("api", "cli"))
    with open_harness(tmp_path, files, project={"test": None}, projects=named) as harness:
        suite = harness.prover.suite
        base = suite.results(harness.workspace.base_tree)
        harness.sh(f"seq 100 | tee api/{DEPS}/runs >cli/{DEPS}/runs")
        red, green = (harness.write({"api/src/lib.rs": text}) for text in ("red\n", "green\n"))
        runs = [base, *(suite.run(tree) for tree in (red, green, red))]
    counts = [[run.by_project[name].output.strip() for run in runs] for name in ("api", "cli")]
    assert counts == [["1", "2", "2", "3"]] * 2


def test_restored_work_is_not_older_than_the_build_of_the_base(tmp_path):
    with open_harness(tmp_path, CRATE) as harness:
        harness.write({"src/lib.rs": "restored\n"})
        run_on_base(harness, f"mkdir -p {DEPS}; touch {DEPS}/built")
        source, built = (harness.workspace.root / path for path in ("src/lib.rs", f"{DEPS}/built"))
        assert source.stat().st_mtime_ns >= built.stat().st_mtime_ns


def test_a_cache_is_never_put_through_a_link_or_over_a_tracked_file(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    with open_harness(tmp_path / "repo", PACKAGE | CRATE | {f"{DEPS}/tracked": "mine\n"}) as harness:
        run_on_base(harness, f"mkdir shop/__pycache__; touch shop/__pycache__/x; echo run >{DEPS}/tracked")
        harness.sh(f"rm -r shop; ln -s {outside} shop")
        assert run_on(harness, harness.workspace.snapshot(), f"cat {DEPS}/tracked") == "mine"
    assert list(outside.iterdir()) == []


@pytest.mark.slow
def test_python_compiles_only_what_changed_even_if_the_size_is_the_same(tmp_path):
    with open_harness(tmp_path, PACKAGE) as harness:
        assert compiled_modules(run_on_base(harness, IMPORT)) == ["gone", "price", "tax"]
        tree = harness.write({"shop/price.py": "VALUE = 2\n"})
        first, second = (run_on(harness, tree, IMPORT) for _ in range(2))
        assert (compiled_modules(first), compiled_modules(second)) == (["price"], [])
        assert "value 2" in first
        assert "value 2" in second
        assert "value 1" in run_on_base(harness, IMPORT)

        without_package = harness.write({"extra/gone.py": None})
        assert run_on(harness, without_package, "ls") == "shop"
        with_settings = harness.write({"extra/gone.py": "", "pytest.ini": "[pytest]\n"})
        assert compiled_modules(run_on(harness, with_settings, IMPORT)) == ["gone", "price", "tax"]


def test_a_backtest_carries_only_the_bases_caches_and_only_after_setup(tmp_path):
    make_repo(tmp_path, CRATE | {"old/Cargo.toml": ""})
    project = {"setup": "test ! -e target"}
    with open_carried_caches() as carried:
        with open_harness(tmp_path, project=project, carried=carried) as harness:
            first_root = harness.workspace.root
            run_on_base(harness, f"mkdir -p {{.,old}}/{DEPS}; touch {{.,old}}/{DEPS}/base")
            harness.sh(f"touch {DEPS}/model")
            run_on(harness, harness.write({"src/lib.rs": "new\n"}), f"touch {DEPS}/change")
            with open_harness(tmp_path, carried=carried) as other_candidate:
                assert other_candidate.workspace.root != first_root
        (tmp_path / "old/Cargo.toml").unlink()
        commit(tmp_path)
        with open_harness(tmp_path, project=project, carried=carried) as harness:
            assert harness.workspace.root == first_root
            assert run_on_base(harness, f"ls {DEPS}; test ! -e old") == "base"
            assert harness.changed() == {}
        with open_harness(tmp_path, project={"setup": f"mkdir -p {DEPS}"}, carried=carried) as harness:
            assert run_on_base(harness, f"ls {DEPS}") == ""
    assert not os.path.lexists(first_root.parent)


@pytest.mark.parametrize("is_replay", [True, False])
def test_a_linters_cache_reaches_other_trees_and_commits_only_in_a_replay(tmp_path, is_replay):
    def visit(name):
        return f"mkdir -p ~/.cache/golangci-lint; cd ~/.cache/golangci-lint; ls | xargs; touch {name}"

    make_repo(tmp_path, {"go.mod": "module calc\n", "calc.go": "package calc\n"})
    with open_carried_caches() as store:
        carried = store if is_replay else None
        with open_harness(tmp_path, carried=carried) as harness:
            run_on(harness, harness.write({"calc.go": "package one\n"}), visit("one"))
            other_tree = run_on(harness, harness.write({"calc.go": "package two\n"}), visit("two"))
        with open_harness(tmp_path, carried=carried) as harness:
            next_commit = run_on_base(harness, visit("three"))
    assert (other_tree, next_commit) == (("one", "one two") if is_replay else ("", ""))


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("bug", "project", "compiling"),
    [
        # The spec's GOFLAGS replace lockstep's, which turn the test cache off.
        (GO, {"test": "go test -json -x ./...", "env": {"GOFLAGS": "-vet=off"}}, r"/compile .*calc\.go"),
        (RUST, {"test": "cargo test --lib"}, "Compiling calc"),
    ],
    ids=["go", "cargo"],
)
def test_each_tree_is_compiled_once_and_its_tests_run_every_time(tmp_path, bug, project, compiling):
    parts.require(bug.part)
    with open_harness(tmp_path, bug.files, project=project) as harness:
        suite = harness.prover.suite
        suite.results(harness.workspace.base_tree)
        red, green = harness.write(bug.reproducer), harness.write(bug.fix)
        runs = [suite.run(tree) for tree in (red, green, red, green)]
    assert [run.outcome(bug.red) for run in runs] == ["failed", "passed", "failed", "passed"]
    assert [bool(re.search(compiling, run.output)) for run in runs] == [True, True, False, False]
    assert "(cached)" not in runs[-1].output
