PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: test lint unit smoke demo validate install

test: lint unit smoke

# The steps would compete for the cores.
.NOTPARALLEL:

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Every case once, on the installed torch. It fails on a broken case and never on a timing.
smoke: $(INSTALLED)
	DISPATCHBENCH_REPO= DISPATCHBENCH_PACKAGE= $(BIN)/asv run --quick --dry-run

demo: $(INSTALLED)
	$(BIN)/python -m validation.demo

validate: $(INSTALLED)
	$(BIN)/python -m validation.acceptance
