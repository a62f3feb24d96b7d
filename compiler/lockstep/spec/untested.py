"""What a policy's strategies mean for a repository with no tests, such as one that holds only docs.

Such a repository goes without the strategies that need tests, and gets all the others.
"""

from collections.abc import Sequence

from lockstep.diagnostics import Log, Place
from lockstep.spec import strategy
from lockstep.spec.policy import Layer
from lockstep.spec.request import Request
from lockstep.spec.sources import Sources
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.languages import STARTERS
from lockstep_runtime.proof.goals import GOALS

# A spec with one of these keys describes code, so a missing `test` there is a mistake.
_PROJECT_KEYS = ("test", "setup", "build", "projects")


def has_no_tests(layers: Sequence[Layer], sources: Sources) -> bool:
    """Return whether nothing says that the repository has code to test. The last layer is the spec."""
    spec = layers[-1].node
    entries = found.value.values() if (found := spec.get("strategies")) else ()
    if any(table.get(key) for table in (spec, *entries) for key in _PROJECT_KEYS):
        return False
    defaults = filter(None, (layer.node.get("defaults") for layer in layers))
    if any(table.get(key) for table in defaults for key in ("test", "projects")):
        return False
    # Otherwise any repository could shed what its policy requires, by deleting those keys from its spec.
    manifests = (mark for starter in STARTERS for mark in starter.marks if "*" not in mark)
    return not any(map(sources.has_file, manifests))


def goes_without(request: Request, sources: Sources) -> bool:
    """Return whether an entry that only a policy gives must be left out, and note it if so."""
    own = request.layers[-1].node.get("strategies")
    if (own and own.get(request.name)) or request.node.get("test") or request.node.get("projects"):
        return False
    if not (_needs_tests(request.node) and has_no_tests(request.layers, sources)):
        return False
    _note(request.log, request.entry.key, request.name)
    return True


def excuses(source: str, layers: Sequence[Layer], sources: Sources) -> bool:
    """Return whether the repository need not have the required strategy `source`, and note it if so."""
    if not has_no_tests(layers, sources):
        return False
    for item in (item for layer in layers for item in layer.node.each("require")):
        # A remote strategy with no ref cannot be read, so it stays required.
        if strategy.required_source(item, sources) == source and not strategy.lacks_ref(item.value):
            found = strategy.load(item.value, item.place, sources)
            if found and _needs_tests(found.node):
                _note(sources.log, item.place, source)
                return True
    return False


def _needs_tests(table: Node) -> bool:
    goals = (GOALS.get(stage.of("until", "")) for stage in table.each("stages"))
    return any(goal and goal.runs_tests for goal in goals)


def _note(log: Log, place: Place, name: str) -> None:
    cause = f"this repository goes without `{name}`, which needs tests, because its spec sets no `test`"
    log.note(place, cause, "if it has tests, add `test: COMMAND` to its spec", code="strategy-needs-tests")
