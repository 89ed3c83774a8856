PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

FLOWERS ?= ../shared/data/FLO-resnet50

.PHONY: install demo test docs gpu-check format

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@

demo: install
	$(BIN)/zoo run cegzsl --dataset shapes

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

docs: $(VENV)/.installed-dev
	$(BIN)/python manual/generate.py
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

gpu-check: $(VENV)/.installed-dev
	$(BIN)/pytest -m cuda; tests=$$?; $(BIN)/python benchmarks/gpu.py $(FLOWERS) && exit $$tests

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
