PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: test check fast lint lint-and-smoke bytecode programs unit smoke demo validate routes \
    gpu-check install

# Tests often wait for a process or a timeout, so a third job keeps both cores busy.
test: $(INSTALLED)
	$(MAKE) --jobs 2 --no-print-directory unit lint-and-smoke

# The output comes in one piece, so that pytest can show its progress meanwhile.
lint-and-smoke:
	@output=$$($(MAKE) --no-print-directory lint smoke 2>&1); status=$$?; \
	    printf '\n%s\n' "$$output"; exit $$status

# The quick part of `test`, to run while editing.
check: $(INSTALLED)
	$(MAKE) --jobs 2 --output-sync --no-print-directory lint fast

fast: bytecode
	$(BIN)/pytest --quiet --numprocesses 2 -m "not slow"

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@

# Where PYTHONDONTWRITEBYTECODE is set, every command that a test starts would compile these.
bytecode: $(INSTALLED)
	$(BIN)/python -m compileall -q tools benchmarks validation

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# Some tests need these three, and are skipped without them. It never asks for a password.
AS_ROOT = $$([ "$$(id -u)" = 0 ] || echo sudo --non-interactive)
apt = { $(AS_ROOT) apt-get update -qq && $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends $(1) >/dev/null; } \
    || echo "$(firstword $(1)) could not be installed, so its tests will be SKIPPED."

programs:
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null \
	    || command -v google-chrome >/dev/null || $(call apt,chromium fonts-dejavu-core)
	@command -v valgrind >/dev/null || $(call apt,valgrind)
	@command -v jq >/dev/null || $(call apt,jq)

unit: bytecode programs
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# Every case once, on the installed torch. It fails on a broken case and never on a timing.
smoke: $(INSTALLED)
	DISPATCHBENCH_REPO= DISPATCHBENCH_PACKAGE= DISPATCHBENCH_CASES= DISPATCHBENCH_DEVICE= \
	    DISPATCHBENCH_ALL=1 $(BIN)/asv run --quick --dry-run

demo: $(INSTALLED)
	$(BIN)/python -m validation.demo

routes: $(INSTALLED)
	$(BIN)/python -m validation.route_costs

# It uses the torch that is installed, which must be a CUDA build.
gpu-check: $(INSTALLED)
	$(BIN)/python -m validation.gpu_check

validate: $(INSTALLED) programs
	$(BIN)/python -m validation.acceptance
