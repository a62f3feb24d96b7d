"""Run the tests and write a JUnit report, with nothing installed."""

import runpy
import sys
import traceback
from pathlib import Path
from xml.etree import ElementTree

suite = ElementTree.Element("testsuite")
for path in sorted(Path("tests").glob("test_*.py")):
    for name, test in runpy.run_path(str(path)).items():
        if name.startswith("test_"):
            case = ElementTree.SubElement(suite, "testcase", classname=path.stem, name=name)
            try:
                test()
            except Exception:
                ElementTree.SubElement(case, "failure").text = traceback.format_exc()
                traceback.print_exc()
ElementTree.ElementTree(suite).write("junit.xml")
sys.exit(suite.find("testcase/failure") is not None)
