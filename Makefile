BIN := .venv/bin
PYTHON ?= python3
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.parts/bin:$(PATH)
# Or every process that a test starts would compile lockstep afresh.
unexport PYTHONDONTWRITEBYTECODE

RERUNS ?= 0
PYTEST := $(BIN)/pytest -n auto --dist worksteal --reruns $(RERUNS) -rfER

.PHONY: demo test test-slow e2e parts lint reference docs

demo: .venv/ready
	@$(BIN)/lockstep demo

test: .venv/ready
	$(PYTEST) -m "not slow and not e2e"

test-slow: parts
	$(PYTEST) -m "slow or e2e"

e2e: parts
	$(PYTEST) -m e2e

parts: .venv/ready
	scripts/install-parts

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/ready
	$(BIN)/python scripts/reference

docs: .venv/docs-ready
	$(BIN)/python scripts/site

.venv/docs-ready: requirements/docs.txt | .venv/ready
	@$(BIN)/python -m pip install -q --require-hashes --no-deps -r requirements/docs.txt
	@touch $@

.venv/ready: pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lockstep needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	@echo "Installing the dependencies into .venv. This is done once, and takes about a minute."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install -q --require-hashes --no-deps -r requirements/dev.txt
	@$(BIN)/python -m pip install -q --no-deps --no-build-isolation -e .
	@touch $@
