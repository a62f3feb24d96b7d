# yaml-language-server: $schema=.lockstep/schema.json
forge: github
setup: |
  pip install --require-hashes --no-deps -r requirements/dev.txt
  pip install --no-deps --no-build-isolation -e .
test: python -m pytest -n auto --dist worksteal -m "not slow and not e2e"
# Files that earlier releases wrote must keep opening as they are.
protect: [tests/compat/]
strategies:
  fix:
    instructions: Follow CONTRIBUTING.md, and read docs/explanation/architecture.md before you change the source.
