PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint lock

run: .venv/installed
	$(BIN)/lookonce serve

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The versions in the Docker images. It keeps each that still fits; `make lock UPGRADE=-U` does not.
lock: .venv/installed-dev
	$(BIN)/uv pip compile --quiet pyproject.toml --extra cuda --extra openvino --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt $(UPGRADE)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@
