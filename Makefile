PYTHON ?= python3

.PHONY: demo test lint chaos matrix bench

# Give TURNGUARD_URL to use a Redis of your own.
demo: .venv/demo-installed
	@.venv/bin/python -m workers.demo

test: .venv/dev-installed
	.venv/bin/python -m pytest -n auto $(ARGS)

# CHAOS_SEED picks another course of faults.
chaos: .venv/dev-installed
	CHAOS_FULL=1 .venv/bin/python -m pytest -m chaos -s $(ARGS)

bench: .venv/bench-installed
	.venv/bin/python -m benchmarks $(ARGS)

matrix: .venv/dev-installed
	tests/matrix.sh

lint: .venv/dev-installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	luacheck --quiet lua

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "turnguard needs Python 3.15 or newer: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable '.[celery]'
	@touch $@

.venv/bench-installed: .venv/dev-installed
	.venv/bin/python -m pip install --quiet $$(grep '^pydantic-ai-harness' benchmarks/peers.txt)
	@touch $@

.venv/dev-installed: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@
