# Each target sets up what it needs in .venv. Choose the interpreter with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs pictures bench
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-core
	$(BIN)/python -m gaussframe

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=$$(printf "%s:" plugins/*) $(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/sphinx-build -q -W docs docs/_build

# The examples in the manual save their pictures where the pages look for them.
pictures: $(VENV)/has-test
	GAUSSFRAME_PICTURES=$(CURDIR)/docs/pictures $(BIN)/python -m pytest -q docs README.md

# All benchmarks, or some: make bench TOPICS="gaussian tables"
bench: $(VENV)/has-bench
	$(BIN)/python -m pip install -q -e plugins/gaussframe-bioprocess
	$(BIN)/python -m tests.benchmarks $(TOPICS)

$(VENV)/has-core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/has-%: $(VENV)/has-core
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
