"""The conditions that the prover checks on every green tree. Each yields its doubts, if it has any."""

from collections.abc import Callable, Iterable

from lockstep_runtime.proof.conditions.base_formatter import base_formatter_agrees
from lockstep_runtime.proof.conditions.base_judge import passes_with_base_judge
from lockstep_runtime.proof.conditions.ci_failure import fixes_the_ci_failure
from lockstep_runtime.proof.conditions.exercised_change import reproducer_runs_the_change
from lockstep_runtime.proof.conditions.general_fix import fix_is_general
from lockstep_runtime.proof.conditions.handled_errors import errors_are_not_swallowed
from lockstep_runtime.proof.conditions.installed_packages import dependencies_were_installed
from lockstep_runtime.proof.conditions.no_new_findings import failing_checks_find_nothing_new
from lockstep_runtime.proof.conditions.real_gain import gain_is_real
from lockstep_runtime.proof.conditions.real_libraries import libraries_are_real
from lockstep_runtime.proof.conditions.reported_tests import touched_projects_report_tests
from lockstep_runtime.proof.conditions.steady_tests import flaky_tests_are_not_weakened
from lockstep_runtime.proof.conditions.tested_files import changed_files_are_tested
from lockstep_runtime.proof.green_tree import GreenTree
from lockstep_runtime.proof.problems import Doubt

Condition = Callable[[GreenTree], Iterable[Doubt]]

CONDITIONS: list[Condition] = [
    reproducer_runs_the_change,
    passes_with_base_judge,
    base_formatter_agrees,
    failing_checks_find_nothing_new,
    flaky_tests_are_not_weakened,
    fix_is_general,
    errors_are_not_swallowed,
    libraries_are_real,
    changed_files_are_tested,
    touched_projects_report_tests,
    dependencies_were_installed,
    gain_is_real,
    fixes_the_ci_failure,
]
