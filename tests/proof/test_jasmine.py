"""Results and selection with the real Jasmine."""

import pytest

from support import awkward_suites, parts
from support.proof_harness import open_harness
from support.selections import check_file

pytestmark = pytest.mark.e2e

FILES = awkward_suites.javascript("jasmine 'test/*.test.js'") | {
    "calc.js": "exports.add = (a, b) => Math.abs(a) + b;\n",
    "test/later.test.js": 'describe("later", () => { xit("is skipped", () => {}); });\n',
}
# Jasmine 6 refuses two specs of one name.
FILES["test/ids.test.js"] = FILES["test/ids.test.js"].replace("twin", "single", 1)
REPRODUCER = 'it("keeps the sign", () => { expect(require("../calc.js").add(-1, 2)).toBe(1); });\n'
FAILS_AFTERWARDS = (
    'describe("a", () => { it("b", () => {}); afterAll(() => { throw new Error("late"); }); });\n'
)


@pytest.mark.parametrize("version", ["3.5.0", "6.0.0"])
def test_jasmine_gives_a_result_for_each_spec_and_runs_selected_ones(tmp_path, version):
    parts.require("node")
    install = f"npm install --no-audit --no-fund --before=2026-12-30 jasmine@{version}"
    with open_harness(tmp_path, FILES, project={"setup": install, "test": "npm test"}) as harness:
        harness.prover.baseline()
        suite = harness.prover.suite
        base = suite.results(harness.workspace.base_tree)
        bad = base.tests["test/ids.test.js::outer (a|b)::inner::bad"]
        assert (base.ids("failed"), "wrong" in bad.message) == ([bad.id], True)
        assert base.ids("skipped") == ["test/later.test.js::later::is skipped"]
        assert (len(base.tests), base.report.finished) == (10, None)
        assert suite.run_selected(base.tree, [bad]).ran_alone

        check_file(harness, "test/new.test.js", REPRODUCER)
        for text, message in ((FAILS_AFTERWARDS, "late"), ('require("./gone.js");\n', "gone.js")):
            broken = suite.results(harness.write({"test/new.test.js": text})).broken
            assert message in broken["test/new.test.js"]

        proof = harness.prove(
            {"test/new.test.js": REPRODUCER}, {"calc.js": "exports.add = (a, b) => a + b;\n"}
        )
    assert (proof.level, proof.red_to_green) == ("strong", ("test/new.test.js::keeps the sign",))
