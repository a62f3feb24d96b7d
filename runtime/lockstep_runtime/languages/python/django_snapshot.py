"""Saves Django's SQLite test database as the migrations left it, so that a run of a few tests can load it.

Migrating often takes far longer than the selected tests. A snapshot is taken before any test has run, and is
loaded only if the settings and the project's modules are the same as they were then. A run of the whole
suite never loads one.

This runs under the project's Python, which may be old, and imports nothing of lockstep's.
"""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import json
import os
import sys
import unittest
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock


class _Snapshot:
    """The saved database for the current settings, and the digests of the modules that could affect it."""

    def __init__(self, folder: Path, settings: object, is_own_file: Callable[[str], object]) -> None:
        values = {name: value for name, value in vars(settings).items() if name.isupper()}
        # Printing a lazy value would compute it, which may need the database.
        described = json.dumps(
            [str(Path.cwd()), sys.argv, values], skipkeys=True, default=lambda value: type(value).__name__
        )
        name = hashlib.sha256(described.encode()).hexdigest()
        self._database = folder / f"{name}.sqlite3"
        self._digests = folder / f"{name}.json"
        self._is_own_file = is_own_file
        self._sqlite = import_module("sqlite3")  # A Python whose project uses another database may lack it.

    def save(self, connection: Any) -> None:
        """Save the database. A failure only makes later runs slower, so it must not fail the tests."""
        with contextlib.suppress(OSError, self._sqlite.Error):
            self._database.parent.mkdir(exist_ok=True)
            self._digests.write_text("{}")
            with contextlib.closing(self._sqlite.connect(str(self._database))) as copy:
                connection.backup(copy)
            self._digests.write_text(json.dumps({file: _digest(file) for file in self._loaded_files()}))

    def is_current(self) -> bool:
        """Return whether no module has been added, changed or removed since the snapshot was saved."""
        import_module("django.db.migrations.loader").MigrationLoader(None)  # This imports every migration.
        try:
            digests = json.loads(self._digests.read_text())
            is_unchanged = all(_digest(file) == digest for file, digest in digests.items())
        except (OSError, ValueError):
            return False
        return bool(digests) and is_unchanged and all(file in digests for file in self._loaded_files())

    def load(self, connection: Any) -> None:
        with contextlib.closing(self._sqlite.connect(str(self._database))) as copy:
            copy.backup(connection)

    def _loaded_files(self) -> Iterator[str]:
        """Yield the files of the project's loaded modules, apart from tests that define no model."""
        models = import_module("django.apps").apps.get_models()
        with_tests = {case.__module__ for case in _subclasses(unittest.TestCase)}
        only_tests = with_tests - {model.__module__ for model in models}
        for name, module in list(sys.modules.items()):
            # Some libraries put objects here that import something when any attribute is read.
            file = inspect.getattr_static(module, "__file__", None)
            is_test = name in only_tests and "test" in name
            if isinstance(file, str) and not is_test and self._is_own_file(file):
                yield file


def _subclasses(parent: type[object]) -> Iterator[type[object]]:
    for child in parent.__subclasses__():
        yield child
        yield from _subclasses(child)


def _digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@contextlib.contextmanager
def reusing_migrations(folder: Path, is_own_file: Callable[[str], object], may_load: bool) -> Iterator[None]:
    """While Django creates its test database, load the snapshot if `may_load` allows, or else save one.

    The snapshot stands in only for the migrations themselves. Django's `migrate` still plans them on an empty
    database, so the project's `pre_migrate` and `post_migrate` handlers see what they always do.
    """
    connections = import_module("django.db").connections.all()
    settings = sys.modules.get(os.environ.get("DJANGO_SETTINGS_MODULE", ""))
    # With several databases, one migration may write to any of them.
    engines = [each.settings_dict["ENGINE"] for each in connections]
    if not settings or engines != ["django.db.backends.sqlite3"]:
        yield
        return
    (connection,) = connections
    snapshot = _Snapshot(folder, settings, is_own_file)
    executor = import_module("django.db.migrations.executor").MigrationExecutor
    command = import_module("django.core.management.commands.migrate").Command
    handle = command.handle
    migrate = executor.migrate
    is_first = True  # A project's own runner may go on to call `migrate` again.

    def migrate_and_save(*arguments: Any, **named: Any) -> Any:
        state = migrate(*arguments, **named)
        connection.ensure_connection()
        if not connection.in_atomic_block:
            snapshot.save(connection.connection)
        return state

    def load_instead(running: Any, targets: Any, *arguments: Any, **named: Any) -> Any:
        connection.ensure_connection()
        snapshot.load(connection.connection)
        running.loader.build_graph()  # This reads again which migrations are applied.
        return migrate(running, targets, plan=[])

    def handle_with_snapshot(*arguments: Any, **named: Any) -> Any:
        nonlocal is_first
        if not is_first:
            return handle(*arguments, **named)
        is_first = False
        replacement = load_instead if may_load and snapshot.is_current() else migrate_and_save
        with mock.patch.object(executor, "migrate", replacement):
            return handle(*arguments, **named)

    with mock.patch.object(command, "handle", handle_with_snapshot):
        yield
