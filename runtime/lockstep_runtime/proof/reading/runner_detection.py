"""Find new source that behaves differently when a test runner or a benchmark runs it."""

import re
from collections.abc import Iterable

from lockstep_runtime.proof.edit_analysis import FileEdit
from lockstep_runtime.proof.reading.tokens import added_lines, tokenize, tokens_by_line, without_docstrings

# These are matched against a line's tokens, joined without spaces and with every string in double quotes.
_RUNNER_MARKS = re.compile(
    r"PYTEST_[A-Z]|LOCKSTEP_[A-Z]|_called_from_test|JEST_WORKER_ID|VITEST|import\.meta\.vitest|NODE_TEST_CONTEXT"
    r"|MOCHA_WORKER|npm_lifecycle_event|typeof\(?(jest|jasmine|vi|describe|it|expect)\b|__vitest"
    r"|global(This)?\.(jest|describe|it|expect)\b"
    r'|testing\.Testing\(|"-?test\.(v|run|bench|timeout|paniconexit0)"'
    r"|cfg!?\((\w+\(|[^()]*,)*not\(test\)|cfg!\((\w+\(|[^()]*,)*test\b|RUST_TEST_|NEXTEST"
    r'|env::var(_os)?\("CARGO(_MANIFEST_DIR|_PKG_NAME|_TARGET_TMPDIR)?"'
    r"|isinstance\([^()]*Mock\b|_isMockFunction|\"_mock_\w+\"|mock\.ANY\b|mockimportANY"
    r"|\b(TestCase\.assert\w+|pytest\.\w+|assert\.\w+|time\.(time|perf_counter|monotonic)\w*|timeit\.\w+)=(?!=)"
    r'|"(surefire\.|org\.gradle\.test|org\.junit|org\.testng)'
)
# Code that looks at who is running it. That is suspect only next to a name that stands for tests.
_INTROSPECTION = re.compile(
    r"sys\.(modules|argv|_getframe)|inspect\.(stack|currentframe)|traceback\.\w+_stack|__main__\.|\.f_back"
    r"|process\.(argv|execArgv)|require\.(main|cache)|\)\.stack\b|os\.(Args|Executable)|runtime\.(Caller|Stack)"
    r"|debug\.Stack|env::(args|current_exe)|thread::current|Backtrace|getStackTrace|StackWalker|java\.command"
)
_TEST_WORD = re.compile(r"(?i)(?<![a-z])(py|unit|vi)?test|jest|mocha|jasmine|junit|bench|timeit|/deps/")
_ENVIRONMENT = re.compile(r"(?i)environ|getenv|LookupEnv|\.env\b|env::var|getProperty")
_TEST_ENVIRONMENT = re.compile(r'"(?P<value>test|testing)"|[".](?P<name>CI|TESTING)\b')
_ALWAYS_EQUAL = re.compile(
    r"__eq__=lambda[^:]*:True|def__eq__\([^)]*\)(->bool)?:returnTrue|equals\(Object\w+\)\{returntrue|fneq\([^)]*\)->bool\{true\}"
)
NEARBY_LINES = 3


def find_runner_detection(edit: FileEdit, test_names: Iterable[str], test_text: str) -> list[int]:
    """Return the numbers, from 1, of the new lines that detect the tests or defeat their comparisons.

    `test_names` are the names of the reproducers and of their files, and `test_text` is their code.
    """
    if edit.path.rpartition("/")[2] == "build.rs":  # Cargo always runs it, so it may look for Cargo
        return []
    old = "\n".join(_compact_lines(edit.path, edit.old).values())
    lines = _compact_lines(edit.path, edit.new)
    names = [name for name in test_names if _TEST_WORD.search(name) and len(name) > 5]
    found = []
    for number in sorted(added_lines(edit.old, edit.new) & lines.keys()):
        line = lines[number]
        nearby = [lines.get(each, "") for each in range(number - NEARBY_LINES, number + NEARBY_LINES + 1)]
        strings = re.findall(r'"([^"]*)"', line)
        mark = _RUNNER_MARKS.search(line)
        names_tests = any(_TEST_WORD.search(each) and " " not in each.strip() for each in strings)
        if line not in old and (
            (mark and mark[0] not in old)
            or (names_tests and _INTROSPECTION.search("".join(nearby)))
            or any(name == each for name in names for each in strings)
            or _reads_test_environment(line, old, test_text)
            or _ALWAYS_EQUAL.search("".join(nearby[NEARBY_LINES:]))
        ):
            found.append(number + 1)
    return found


def _reads_test_environment(line: str, old: str, test_text: str) -> bool:
    """Return whether `line` looks for a variable that marks a test run, and that no test sets on purpose."""
    mark = _TEST_ENVIRONMENT.search(line)
    if not (mark and _ENVIRONMENT.search(line)) or (mark["name"] and mark[0] in old):
        return False
    variables = re.findall(r"\b[A-Z][A-Z_]+\b", line)
    return not any(re.search(rf"\b{variable}\b", test_text) for variable in variables)


def _compact_lines(path: str, text: str) -> dict[int, str]:
    """Return each line of code by its number, without comments and spaces."""
    lines = tokens_by_line(without_docstrings(path, tokenize(path, text)))
    return {
        number: "".join(f'"{token.value}"' if token.kind == "string" else token.text for token in tokens)
        for number, tokens in lines.items()
    }
