BIN := $(CURDIR)/.venv/bin
PYTHON ?= python3
export PATH := $(BIN):$(CURDIR)/.parts/bin:$(PATH)

.PHONY: demo test e2e lint

demo: .venv/ready
	@$(BIN)/lockstep demo

test: .venv/ready
	$(BIN)/pytest -n auto -m "not e2e"

e2e: .venv/ready
	scripts/install-parts
	$(BIN)/pytest -n auto -m e2e

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --require-hashes --no-deps -r requirements/dev.txt
	$(BIN)/python -m pip install -q --no-deps --no-build-isolation -e .
	touch $@
