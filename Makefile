# Each target first makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CPP_FILES = $(shell find aiesim/cpp tests/aiesim/cpp -name '*.cc' -o -name '*.hpp' -o -name '*.h')

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	$(BIN)/aiesim run configs/matmul_bias.yaml --out out/demo

# The first run fills the JIT cache, which each worker would otherwise fill for itself.
test: $(VENV)/.installed-dev
	$(BIN)/aiesim run matmul_bias > /dev/null
	$(BIN)/pytest --numprocesses=auto --dist=worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	for arch in 20 21; do $(CXX) -std=c++20 -fsyntax-only -Wall -Wextra -Werror -D__AIE_ARCH__=$$arch \
		-Iaiesim/cpp/include aiesim/cpp/runtime/*.cc tests/aiesim/cpp/api_checks.cc || exit; done
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.speed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/.installed
