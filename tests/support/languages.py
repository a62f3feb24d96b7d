"""One bug in each language: `add` drops the sign of its first argument."""

from dataclasses import dataclass

from support import proving


@dataclass(frozen=True)
class Bug:
    part: str
    files: dict
    reproducer: dict
    fix: dict
    red: str


PYPROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "calc"
version = "1.0"
"""
PYTHON = Bug(
    "python",
    {
        "pyproject.toml": PYPROJECT,
        "src/calc/__init__.py": proving.CALC["calc.py"],
        "tests/test_calc.py": proving.CALC["tests/test_calc.py"],
    },
    proving.REPRODUCER,
    {"src/calc/__init__.py": proving.FIX["calc.py"]},
    "tests/test_bug.py::test_negative",
)

_NODE_TEST = """\
const {{ test }} = require("node:test");
const assert = require("node:assert");
const {{ add }} = require("../calc.js");

test("{}", () => {{
  assert.equal({});
}});
"""
NODE = Bug(
    "node",
    {
        "package.json": '{"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}}\n',
        "calc.js": "exports.add = (a, b) => Math.abs(a) + b;\n",
        "test/calc.test.js": _NODE_TEST.format("adds", "add(1, 2), 3"),
    },
    {"test/bug.test.js": _NODE_TEST.format("keeps the sign", "add(-1, 2), 1")},
    {"calc.js": "exports.add = (a, b) => a + b;\n"},
    "keeps the sign",
)

GO_TEST = """\
package calc

import "testing"

func Test{}(t *testing.T) {{
\tif {} {{
\t\tt.Fatal("wrong sum")
\t}}
}}
"""
GO = Bug(
    "go",
    {
        "go.mod": "module example.test/calc\n\ngo 1.21\n",
        "calc.go": "package calc\n\nfunc Add(a, b int) int { return max(a, -a) + b }\n",
        "calc_test.go": GO_TEST.format("Add", "Add(1, 2) != 3"),
    },
    {"bug_test.go": GO_TEST.format("Negative", "Add(-1, 2) != 1")},
    {"calc.go": "package calc\n\nfunc Add(a, b int) int { return a + b }\n"},
    "example.test/calc::TestNegative",
)

_RUST = """\
/// ```
/// assert_eq!(calc::add(1, 1), 2);
/// ```
pub fn add(a: i32, b: i32) -> i32 {
    a.abs() + b
}

#[cfg(test)]
mod tests {
    #[test]
    fn add() {
        assert_eq!(super::add(1, 2), 3);
    }
}
"""
_RUST_RED = _RUST.removesuffix("}\n") + (
    "\n    #[test]\n    fn negative() {\n        assert_eq!(super::add(-1, 2), 1);\n    }\n}\n"
)
RUST = Bug(
    "cargo",
    {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n', "src/lib.rs": _RUST},
    {"src/lib.rs": _RUST_RED},
    {"src/lib.rs": "//! Sums.\n\n" + _RUST_RED.replace("a.abs()", "a")},
    "calc src/lib.rs::tests::negative",
)
BUGS = {"python": PYTHON, "node": NODE, "go": GO, "rust": RUST}
