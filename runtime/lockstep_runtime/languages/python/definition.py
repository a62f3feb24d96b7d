"""Python, with pip, uv, Poetry, PDM or Pipenv, and with pytest, unittest or Django's runner."""

from collections.abc import Iterable

from lockstep_runtime.languages.build_cache import BuildCache
from lockstep_runtime.languages.language import (
    Checkout,
    Detection,
    Environment,
    Installation,
    Language,
    StarterSpec,
)
from lockstep_runtime.languages.python import runners

# Settings can turn a warning into an error, and bytecode hides the warnings that compiling gives.
_SOURCES = (".py", ".pyi")
_BUILD_CACHES = (
    BuildCache(place="repository", globs=("**/__pycache__/",), shared_with="proof", sources=_SOURCES),
    BuildCache(place="scratch", globs=("/home/.pycache/",), shared_with="proof", sources=_SOURCES),
    BuildCache(place="repository", globs=("**/.mypy_cache/",), shared_with="proof", sources=_SOURCES),
    BuildCache(place="scratch", globs=(f"/{runners.DATABASES}/",), shared_with="proof", sources=_SOURCES),
)


def _examine(checkout: Checkout) -> Iterable[Detection]:
    from lockstep_runtime.languages.python.project import examine  # only `init` needs this module

    return examine(checkout)


def _virtualenv(installation: Installation) -> Environment:
    from lockstep_runtime.languages.python.virtualenv import create  # only the work job needs this module

    return create(installation, runners.PYTEST_PLUGIN)


LANGUAGE = Language(
    starter=StarterSpec(
        name="Python",
        marks=(
            "pyproject.toml",
            "setup.py",
            "Pipfile",
            "requirements*.txt",
            "test_*.py",
            "tests/test_*.py",
            "test/test_*.py",
        ),
        sources=(".py",),
        spec={},
        examine=_examine,
        reads=(
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "tox.ini",
            "pytest.ini",
            "Pipfile",
            "requirements.txt",
            "manage.py",
        ),
    ),
    runner=runners.PYTEST,
    selector=runners.PYTEST_SELECTOR,
    test_files=("test_*.py", "*_test.py", "tests.py"),
    test_support=("conftest.py",),
    unit_suffixes=(".py",),
    runner_config=(
        *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "noxfile.py"),
        *("setup.cfg", "pyproject.toml", "sitecustomize.py", "usercustomize.py", "*.pth", "manage.py"),
    ),
    litter=(
        *("__pycache__/", "*.py[co]", "*.egg-info/", ".eggs/", ".pytest_cache/", ".hypothesis/"),
        *(".mypy_cache/", ".ruff_cache/", ".tox/", ".nox/", ".coverage", ".coverage.*", "htmlcov/"),
        ".pdm-python",
    ),
    variables="PYENV_VERSION",
    setup_variables="PYENV_* PIP_* UV_* POETRY_* PDM_* PIPENV_*",
    withheld_variables="""
        PIP_USER PIP_TARGET PIP_PREFIX PIP_ROOT PIP_PYTHON UV_SYSTEM_PYTHON UV_PYTHON
        PDM_PYTHON PDM_IGNORE_ACTIVE_VENV PIPENV_IGNORE_VIRTUALENVS PIPENV_ACTIVE PIPENV_SYSTEM
    """,
    installations=("pyvenv.cfg", "lib/python3*/os.py", "lib/pypy3*/os.py"),
    stores={"UV_PYTHON_INSTALL_DIR": ".local/share/uv/python"},
    managers={"PYENV_ROOT": ".pyenv"},
    marks=("*",),  # any project's commands may call Python, and none may install into the job's own
    environment=_virtualenv,
    build_caches=_BUILD_CACHES,
    env={"UV_NO_SYNC": "1", "UV_PYTHON_DOWNLOADS": "never"},
)
UNITTEST = Language(runner=runners.UNITTEST, selector=runners.UNITTEST_SELECTOR, marks=("*.py",))
