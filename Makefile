PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

FLOWERS ?= ../shared/data/FLO-resnet50

.PHONY: install demo test lint pytest docs gpu-check format

install: $(VENV)/.installed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

# Compiling every module is slow, and the tests import few of them.
$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -e ".[dev]"
	touch $@ $(VENV)/.installed

demo: install
	$(BIN)/zoo run cegzsl --dataset shapes

test: $(VENV)/.installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

docs: $(VENV)/.installed-dev
	$(BIN)/python manual/generate.py
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

gpu-check: $(VENV)/.installed-dev
	$(BIN)/pytest -m cuda; tests=$$?; $(BIN)/python benchmarks/gpu.py $(FLOWERS) && exit $$tests

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
