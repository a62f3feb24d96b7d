"""Holds the JUnit reader to other people's reports: bench/junit_reports.py FOLDER...

It prints each file for which the reader's counts are not the expected ones. Those come from a `.results`
file beside the report, as publish-unit-test-result-action keeps them, or else from the report's own totals.
"""

import re
import sys
from collections import Counter
from pathlib import Path

from lockstep_runtime.languages.junit import read_junit


def from_results(text):
    results = Counter(re.findall(r"^ +result='(\w+)'", text, re.MULTILINE))
    skipped = results["skipped"] + results["disabled"]
    return results["success"], results["failure"] + results["error"], skipped


def from_totals(document):
    """Of the suites that hold no other. None if one of them gives no total."""
    total = Counter()
    for tag in re.findall(rb"<testsuite(\s[^>]*)?>(?!\s*<testsuite[\s>])", document):
        found = {key: int(n) for key, n in re.findall(rb"\s(\w+)=.(\d+)[\"']", tag)}
        if b"tests" not in found:
            return None
        total.update(found)
    failed, skipped = total[b"failures"] + total[b"errors"], total[b"skipped"] + total[b"disabled"]
    return total[b"tests"] - failed - skipped, failed, skipped


def as_read(document):
    """A file that did not load is a failure to the report's authors, and no test to lockstep."""
    if report := read_junit([document], Path("/")):
        outcomes = Counter(test.outcome for test in report.tests)
        return outcomes["passed"], outcomes["failed"] + len(report.broken), outcomes["skipped"]
    return None


def main(folders):
    verdicts = Counter()
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*.xml")):
        document, results = path.read_bytes(), path.with_suffix(".results")
        if b"<testsuite" not in document:
            continue
        expected = from_results(results.read_text()) if results.exists() else from_totals(document)
        read = as_read(document)
        verdict = "agree" if read == expected else "differ" if expected else "give no totals"
        verdicts[verdict] += 1
        if verdict != "agree":
            print(f"{path}: passed, failed and skipped are {read}, against {expected}")
    print(f"{verdicts.total()} reports: {', '.join(f'{n} {verdict}' for verdict, n in verdicts.items())}")


if __name__ == "__main__":
    main(sys.argv[1:])
