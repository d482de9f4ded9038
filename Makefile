PYTHON ?= python3
BIN := .venv/bin
WORKERS ?= 2

.PHONY: install bytecode demo examples test-unit test test-heavy test-all test-real bench lint format crd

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

# The tests start our programs thousands of times, and Python may be told not to keep bytecode by itself.
bytecode: install
	@$(BIN)/python -m compileall -q client controller core proxy runtime sandbox

test-unit: bytecode
	$(BIN)/pytest -m "not heavy and not real and not cluster" --numprocesses $(WORKERS) --dist loadgroup

# Each worker has sandboxes of its own.
test: bytecode
	$(BIN)/pytest -m "not heavy and not real" --numprocesses $(WORKERS) --dist loadgroup

test-heavy: bytecode
	$(BIN)/pytest -m "heavy and not real" --numprocesses $(WORKERS) --dist loadgroup --ignore tests/kubelet
	$(BIN)/pytest -m heavy tests/kubelet

test-all: test test-heavy

# What is too slow for CI. It needs root, and installs the programs that it runs.
test-real: bytecode
	$(BIN)/python -m tests.real.debian_packages
	$(BIN)/pytest -m real tests/real --numprocesses $(WORKERS) --dist loadfile

bench: bytecode
	$(BIN)/pip install --quiet --editable '.[bench]'
	@set -e; for script in $(filter-out %/soak.py %/replay.py,$(wildcard benchmarks/*.py)); do echo "== $$script"; $(BIN)/python $$script; done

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
