"""unittest and Django's runner give a result for each test, and run only the tests that are selected."""

import re
import time

import pytest

from lockstep_runtime.handoff import File
from support.proof_harness import CALC, FIX, open_harness
from support.selections import check_file, check_selection

pytestmark = pytest.mark.slow

OUTCOMES = """\
import subprocess
import sys
import unittest


class Sums(unittest.TestCase):
    def test_passes(self):
        pass

    def test_fails(self):
        self.assertEqual(1, 2)

    def test_raises(self):
        raise KeyError(lambda: "cannot be pickled")

    def test_subtests(self):
        for number in (1, 2):
            with self.subTest(number=number):
                self.assertEqual(number, 1)

    @unittest.skip("not today")
    def test_skipped(self):
        pass

    @unittest.expectedFailure
    def test_known_bug(self):
        self.fail()

    @unittest.expectedFailure
    def test_surprise(self):
        pass

    def test_starts_a_runner(self):
        subprocess.run([sys.executable, "-m", "unittest", "inner"], check=True)
        unittest.defaultTestLoader.loadTestsFromName("inner")(unittest.TestResult())


class BadFixture(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError("no fixture")

    def test_never_starts(self):
        pass
"""
ONE_TEST = "import unittest\n{}\n\nclass Case(unittest.TestCase):\n    def test_it(self):\n        {}\n"
SUITE = {
    "tests/__init__.py": "",
    "tests/test_outcomes.py": OUTCOMES,
    "tests/test_other.py": ONE_TEST.format("print('other file loaded')", "pass"),
    "tests/test_broken.py": "import missing_module\n",
    "inner.py": ONE_TEST.format("", "pass"),
}
EXPECTED = {
    "tests/test_outcomes.py::Sums::test_passes": "passed",
    "tests/test_outcomes.py::Sums::test_fails": "failed",
    "tests/test_outcomes.py::Sums::test_raises": "failed",
    "tests/test_outcomes.py::Sums::test_subtests": "failed",
    "tests/test_outcomes.py::Sums::test_skipped": "skipped",
    "tests/test_outcomes.py::Sums::test_known_bug": "skipped",
    "tests/test_outcomes.py::Sums::test_surprise": "failed",
    "tests/test_outcomes.py::Sums::test_starts_a_runner": "passed",
    "tests/test_outcomes.py::BadFixture::test_never_starts": "failed",
    "tests/test_other.py::Case::test_it": "passed",
}
DJANGO = {
    "manage.py": (
        "import os\nfrom django.core.management import execute_from_command_line\n\n"
        "if __name__ == '__main__':\n"
        "    os.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\n    execute_from_command_line()\n"
    ),
    "settings.py": "SECRET_KEY = 'x'\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n",
    "tests/test_database.py": (
        "from django.db import connection\nfrom django.test import TestCase\n\n\nclass Rows(TestCase):\n"
        "    def test_query(self):\n        connection.cursor().execute('select 1')\n"
    ),
}


def check_suite(harness, expected):
    base = harness.prover.suite.results(harness.workspace.base_tree)
    assert {test.id: test.outcome for test in base.tests.values()} == expected, base.output
    assert (list(base.broken), base.report.finished) == (["tests/test_broken.py"], True)
    assert "number=2" in base.tests["tests/test_outcomes.py::Sums::test_subtests"].message
    assert "1 != 2" in base.tests["tests/test_outcomes.py::Sums::test_fails"].message
    check_selection(harness, "test_passes", "test_subtests", "test_never_starts")
    check_file(harness, "tests/test_new.py", ONE_TEST.format("", "self.fail()"))


def test_unittest_reports_and_selects_each_test(tmp_path):
    with open_harness(tmp_path, SUITE, project={"test": "python -m unittest --failfast"}) as harness:
        check_suite(harness, EXPECTED)


@pytest.mark.e2e
def test_django_reports_and_selects_each_test_in_parallel_under_coverage(tmp_path):
    project = {
        "setup": "pip install -q django==5.2.7 coverage==7.10.7",
        "test": "coverage run manage.py test --parallel 2 --failfast; coverage report",
    }
    with open_harness(tmp_path, SUITE | DJANGO, project=project, no_sandbox=False) as harness:
        check_suite(harness, EXPECTED | {"tests/test_database.py::Rows::test_query": "passed"})
        assert "lockstep_unittest" not in harness.prover.suite.results(harness.workspace.base_tree).output
        check_selection(harness, "test_query")


MIGRATION = """\
import json
from django.db import migrations


def seed(apps, editor):
    from shop.prices import PRICE

    print("migrating now")
    with open("shop/tax.json") as tax:
        editor.execute(f"insert into prices values ({PRICE + json.load(tax)})")


class Migration(migrations.Migration):
    operations = [migrations.RunSQL("create table prices (cents)"), migrations.RunPython(seed)]
"""
LATER_MIGRATION = """\
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_prices")]
    operations = [migrations.RunSQL("update prices set cents = 30")]
"""
MIGRATION_SIGNALS = """\
from django.db import connection
from django.db.models.signals import post_migrate, pre_migrate


def prepare(**named):
    connection.cursor().execute("create table prepared (once)")


def announce(plan=(), **named):
    print("applied", [migration.name for migration, _ in plan])


pre_migrate.connect(prepare)
post_migrate.connect(announce)
"""
PRICE_TEST = """\
from django.db import connection
from django.test import TransactionTestCase


class Prices(TransactionTestCase):
    def test_price(self):
        print("found", connection.cursor().execute("select cents from prices").fetchall())
        connection.cursor().execute("insert into prices values (99)")
"""
SHOP = {
    "manage.py": DJANGO["manage.py"],
    "settings.py": DJANGO["settings.py"] + "INSTALLED_APPS = ['shop']\n",
    "shop/__init__.py": "",
    "shop/models.py": MIGRATION_SIGNALS,
    "shop/prices.py": "PRICE = 1\n",
    "shop/tax.json": "0",
    "shop/migrations/__init__.py": "",
    "shop/migrations/0001_prices.py": MIGRATION,
    "shop/test_prices.py": PRICE_TEST,
}


@pytest.mark.e2e
def test_a_selected_django_run_reuses_the_migrated_database_only_while_it_is_current(tmp_path):
    project = {"setup": "pip install -q django==5.2.7", "test": "python manage.py test"}
    with open_harness(tmp_path, SHOP, project=project, no_sandbox=False) as harness:
        suite, git, base_tree = harness.prover.suite, harness.workspace.git, harness.workspace.base_tree
        tests = list(suite.results(base_tree).tests.values())

        def migrated_and_found(tree, whole=False):
            output = (suite.run(tree) if whole else suite.run_selected(tree, tests)).output
            assert "applied ['0001_prices'" in output  # the project's handlers cannot tell the difference
            return "migrating now" in output, re.search(r"found (.*)", output)[1]

        def base_with(path, text):
            return git.tree_with(base_tree, (File(path, "100644", text.encode()),))

        # The row that the test adds is not in the snapshot.
        assert migrated_and_found(base_tree) == (False, "[(1,)]")
        assert migrated_and_found(base_tree, whole=True) == (True, "[(1,)]")
        time.sleep(1.1)  # Another tree gets the base's caches only in a later second.
        assert migrated_and_found(base_with("shop/test_prices.py", f"{PRICE_TEST}\n")) == (False, "[(1,)]")
        for path, text, rows in [
            ("shop/prices.py", "PRICE = 2\n", "[(2,)]"),
            ("shop/tax.json", "5", "[(6,)]"),
            ("shop/migrations/0002_later.py", LATER_MIGRATION, "[(30,)]"),
        ]:
            assert migrated_and_found(base_with(path, text)) == (True, rows)
            assert migrated_and_found(base_with(path, text)) == (False, rows)
        assert migrated_and_found(base_tree) == (False, "[(1,)]")


def test_a_doctest_that_another_file_loads_can_be_selected(tmp_path):
    files = {
        "calc.py": 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 1\n',
        "test_docs.py": "import doctest\n\ndef load_tests(*_):\n    return doctest.DocTestSuite('calc')\n",
        "test_plain.py": ONE_TEST.format("", "pass"),
    }
    with open_harness(tmp_path, files, project={"test": "python -m unittest"}) as harness:
        check_selection(harness, "calc.py::calc.one")


@pytest.mark.parametrize("command", ["discover tests", "tests.test_calc"])
def test_a_fix_under_unittest_is_strong_and_a_syntax_error_is_no_reproducer(tmp_path, command):
    path = "tests/test_calc.py"
    old = ONE_TEST.format("import calc", "self.assertEqual(calc.add(1, 2), 3)")
    new = old + "\n    def test_negative(self):\n        self.assertEqual(calc.add(-1, 2), 1)\n"
    with open_harness(
        tmp_path, CALC | {path: old}, project={"test": f"python -m unittest {command}"}
    ) as harness:
        assert harness.finish(0, {path: old + "def (:\n"}).code == "test-has-syntax-error"
        proof = harness.prove({path: new}, FIX)
    assert (proof.level, proof.red_to_green) == ("strong", (f"{path}::Case::test_negative",))
