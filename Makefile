PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo examples test test-heavy test-all bench lint format crd

install: .venv/installed

.venv/installed: setup.cfg pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'PaddleCloud needs Python 3.11 or later: make PYTHON=python3.11' or 0)"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	@$(BIN)/paddle-sandbox demo

examples: install
	@$(BIN)/paddle-sandbox examples

test: install
	$(BIN)/pytest -m "not heavy"

test-heavy: install
	$(BIN)/pytest -m heavy

test-all: test test-heavy

bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	@set -e; for script in benchmarks/*.py; do echo "== $$script"; $(BIN)/python $$script; done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

crd: install
	$(BIN)/python -m paddle_core.crds > k8s/crd.yaml
