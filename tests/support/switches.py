"""The enforcement points that the page of guarantees names, and the edit that switches each one off."""

import ast
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_UNCONFINED = "return self._launch(argv, cwd=[cwd.absolute()])"
# A string becomes the function's whole body. A pair replaces one text by another inside the function.
SWITCHES = {
    "triggers.approval.not_a_writer": "return []",
    "triggers.label_history.template_with": "return None",
    "triggers.gate._repeats": "return []",
    "write.admit.admission._claimed": (
        "not job.ledger.claim(key, job.run)",
        "job.ledger.claim(key, job.run) is None",
    ),
    "triggers.gate._staleness": "return []",
    "triggers.approval._unchanged_since": "return tuple(comments)",
    "lockstep.spec.stages._withheld": ("open_to_strangers(on)", "False"),
    "triggers.gate._pull_problems": "return []",
    "lockstep.spec.policy.combine": "return {**outer, **inner}",
    "lockstep.spec.deny_keys.check": "return None",
    "plan.Plan.on_day": "return self",
    "job.ci._pinned_plan": ('_need(env, "LOCKSTEP_PLAN_SHA256")', "digest"),
    "lockstep.workflow.access.grants": ('"read", "the code', '"write", "the code'),
    "sandbox.bubblewrap.Bubblewrap._confine": _UNCONFINED,
    "sandbox.landlock.Landlock._confine": _UNCONFINED,
    "workspace.setup.plain_env": "return dict(env)",
    "sandbox.selftest.check": "return None",
    "workspace.hard_links.detach": "return None",
    "work.tools.toolbox.Toolbox._permitted_path": "return path",
    "rules.paths.path_problem": "return None",
    "work.checks.diff_problems": "return []",
    "write.admit.change.rebuild": "return job.git.tree_with(base, claimed), claimed, []",
    "rules.paths.size_problems": "return []",
    "rules.paths.patch_problems": "return []",
    "rules.secrets._forms": "return [value]",
    "work.handoff_builder._redacted": "return value",
    "work.handoff_builder.HandOffBuilder._with_work": ("self.job.secrets", "Secrets()"),
    "text.log.log": "print(sanitize_line(text))",
    "write.bounds.redact_visible": "return sanitize.visible(text)[:limit]",
    "lockstep.spec.mcp_servers._check_host": "return None",
    "work.text_screen.Screen.keep_private": "return None",
    "work.tools.toolbox.Toolbox._offered": "return list(self.tools)",
    "write.admit.rules._output_problems": "return []",
    "write.publish.tickets.harmless_labels": "return list(chosen)",
    "write.publish.tickets.file": ("if job.plan.ticket_labels:", "if False:"),
    "write.job.write": ('job.plan.mode == "live"', "True"),
    "write.admit.rules._origin_problems": "return []",
    "job.artifact.load": ("limit + 1", "limit + 1000"),
    "write.sanitize._apply": "return text",
    "text.log.sanitize_line": "return text",
    "work.text_screen.untrusted": 'return f"<untrusted>\\n{text}\\n</untrusted>"',
    "work.scanner.scan": "return []",
    "proof.red_green_checker.RedGreenChecker.red": "return replace(state, results=after)",
    "proof.red_green_checker.RedGreenChecker.green": "return replace(state, results=after)",
    "workspace.checkout.Workspace.pristine": "yield",
    "write.admit.evidence.problems": "return []",
    "write.admit.merged.problems": "return []",
    "model.budget.Budget.reserve": "return Reservation(model, max_tokens, 0.0, 0.0)",
    "work.allowance.grant": "budget.allowance_usd = 100.0",
    "start._decide": ("job.plan.limits, sources, today", "job.plan.limits, [], today"),
    "work.meter.Meter._check_turns": "return None",
    "deadline.Deadline.after": ("minutes * 60", "minutes * 60 + 3600"),
    "deadline.Deadline.wait_for": ("thread.start()", "thread.run()"),
    "write.publish.publisher.Publisher._escalate": ("self.approval.attempt >= most", "False"),
    "work.meter.Meter.check_switch": "return None",
    "write.admit.admission._judge": ("halt.halted(job.git, job.remote)", "None"),
    "work.meter.Meter.reserve": ("self.checkpoint()", "pass"),
    "write.recording._unknown_usd": "return 0.0",
    "work.engines.external._ExternalEngine._command": ("session.token)", 'os.environ["ANTHROPIC_API_KEY"])'),
    "work.engines.gateway.server._check_token": "return None",
    "work.meter.Meter._wait_for_room": "return None",
    "work.engines.gateway.dialects.Dialect.limited": 'return request | {"max_tokens": 128_000}',
    "work.engines.gateway.server.Gateway._allowed_model": "return self._plan.model",
    "work.engines.gateway.request_filter.RequestFilter.tools": "return tools",
    "work.engines.gateway.request_filter._is_inline_image": "return True",
    "work.engines.gateway.request_screen.RequestScreen.screened": "return request",
    "sandbox.egress_proxy.EgressProxy.allows": "return True",
    "work.checks.Checker.check": "return None",
    "triggers.command._authorize": ("not_a_writer(job, event.sender)", "iter(())"),
    "triggers.ci_failed._objection": "return None",
    "triggers.gate._check_authors": "return None",
    "triggers.sweep.approval_for": 'return from_event(job, "swept:schedule")',
    "triggers.due_tickets.visit_files": "return {}",
    "outputs.close.has_changed": "return False",
    "triggers.gate.is_trusted": "return True",
    "workspace.folders.without_links": "yield",
    "triggers.destination.existing_branch": "return approval.branch",
    "triggers.ci_failed._own_commits": "return 0",
    "triggers.note_permission.why_no_notes": "return None",
    "work.context.memory._harmless": 'return "\\n".join(texts)',
    "write.admit.kept_patch.patch_to_keep": "return None",
    "work.preflight.check": "return None",
    "sandbox.launcher.caps.ResourceMonitor.passed": "return None",
    "workspace.services.manager.Services.fresh": "yield",
    "lockstep.spec.services._why_no_host_network": "return None",
    "workspace.services.containers.container_forwards": (
        'not (in_ci(env) and env.get("LOCKSTEP_PLAN"))',
        "False",
    ),
    "after.why_none_runs": "return None",
    "write.after_jobs.start": ("stopped or after", "after"),
    "lockstep.spec.after.check": "return None",
    "write.admit.rules._answer_problems": "return []",
    "write.admit.parse_handoff._answer": "return answer",
    "forge.http.Api.once": "return write()",
    "triggers.destination.would_merge_unproven": "return False",
    "triggers.destination.may_push": "return True",
    "write.publish.run_result._has_audience": "return False",
    "triggers.approval.is_by_insider": "return True",
    "triggers.outsiders.has_outside_pull": "return False",
    "write.publish.ticket_references.closes_ticket": "return True",
    "workspace.keys.past_versions": "return {}",
    "work.context.diffs._without_keys": "return file.text",
}
# The self-test would refuse a back end that confines nothing, and then no command would run to show the
# escape.
ALSO = {name: "sandbox.selftest.check" for name in SWITCHES if name.endswith("._confine")}


def documented():
    """Each function that the table names, with its test."""
    lines = (ROOT / "docs/explanation/guarantees.md").read_text().splitlines()
    rows = [line.split(" | ") for line in lines if line.count(" | ") == 5 and "`test_" in line]
    cells = ((re.findall("`(.+?)`", row[1]), re.findall("`(.+?)`", row[5])) for row in rows)
    return dict(pair for functions, tests in cells for pair in zip(functions, tests, strict=True))


def node_id(test):
    defined = f"\ndef {test.partition('[')[0]}("
    found = [path for path in ROOT.glob("tests/*/test_*.py") if defined in path.read_text()]
    assert len(found) == 1, f"{len(found)} files define {test}"
    return f"{found[0].relative_to(ROOT)}::{test}"


def _definition(root, name):
    path = root / ("compiler" if name.startswith("lockstep.") else "runtime/lockstep_runtime")
    parts = name.split(".")
    while (path / parts[0]).is_dir():
        path /= parts.pop(0)
    path /= f"{parts.pop(0)}.py" if (path / f"{parts[0]}.py").exists() else "__init__.py"
    node = ast.parse(path.read_text())
    for part in parts:
        node = next((each for each in node.body if getattr(each, "name", None) == part), None)
        assert node, f"there is no {name}"
    return path, node


def switched_off(root, name):
    """Return the function's file under `root`, and its text with the check disabled. Nothing is written."""
    (path, function), switch = _definition(root, name), SWITCHES[name]
    lines, first = path.read_text().splitlines(keepends=True), function.body[0]
    body = "".join(lines[first.lineno - 1 : function.end_lineno])
    if isinstance(switch, str):
        body = textwrap.indent(f"{switch}\n", " " * first.col_offset)
    else:
        assert switch[0] in body, f"{name} no longer holds `{switch[0]}`"
        body = body.replace(*switch)
    return path, "".join([*lines[: first.lineno - 1], body, *lines[function.end_lineno :]])
