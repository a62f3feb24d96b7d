"""The page of guarantees names real functions and tests. Each test fails if its function is disabled."""

import subprocess
import sys

import pytest

from support import parts
from support.switches import ROOT, SWITCHES, documented, node_id, switched_off


def test_every_enforcement_point_in_the_table_exists_and_has_a_switch_and_a_test():
    assert list(documented()) == list(SWITCHES)
    for name, test in documented().items():
        path, text = switched_off(ROOT, name)
        compile(text, path, "exec")
        assert text != path.read_text()
        assert node_id(test)


@pytest.mark.e2e
def test_switching_off_any_one_enforcement_point_makes_its_test_fail():
    parts.require("bwrap")
    done = subprocess.run([sys.executable, ROOT / "scripts/switch-off"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
