# Needs Python 3.11+, Rust and make. Everything else is installed into .venv.
PYTHON ?= python3

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export PYO3_PYTHON := $(BIN)/python
# Cargo would look for the jobserver of make --jobs, and warn.
unexport MAKEFLAGS MFLAGS
# Without cached bytecode, each subprocess of a test would compile the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE

# Built outside pip's throwaway environment, so that cargo reuses its last build.
INSTALL := "$(BIN)/pip" install --quiet --no-build-isolation --editable

.PHONY: install dev demo test test-rust test-python install-floors test-floors lint format clean

install: .venv/ready
	@echo "Compiling the core. The first time, this takes a few minutes."
	$(INSTALL) .

dev: .venv/ready
	$(INSTALL) '.[all]' --group dev

demo: install
	"$(BIN)/snpcore" demo

test: lint test-rust test-python test-floors

test-rust:
	cargo test --locked --lib

test-python: dev
	"$(BIN)/pytest" --numprocesses auto --dist worksteal

# The tests that exercise each dependency, on the oldest version that pyproject.toml allows.
FLOORS := .venv/floors
FLOOR_TESTS := arguments cli_options column_types executors export formats genotype_files matrices \
	plot report sample_tables scoring serialization sklearn table_reading

install-floors: .venv/ready
	$(PYTHON) -m venv --without-pip $(FLOORS)
	grep -oE '"[a-z0-9-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | sed 's/>=/==/' > $(FLOORS)/pins.txt
	"$(BIN)/pip" --python $(FLOORS)/bin/python install --quiet --no-compile \
		-r $(FLOORS)/pins.txt --group test

test-floors: test-python install-floors
	PYTHONPATH="$(CURDIR)/python" $(FLOORS)/bin/pytest --numprocesses auto --dist worksteal \
		-W ignore::DeprecationWarning $(FLOOR_TESTS:%=tests/test_%.py) \
		tests/test_dosages.py::test_plink_reads_written_pgen

# With the test profile, clippy reuses the C libraries and macros that the tests have built.
lint: dev
	cargo fmt --check
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	cargo clippy --locked --profile test --all-targets --all-features -- -D warnings
	"$(BIN)/mypy"

format: dev
	cargo fmt
	"$(BIN)/ruff" format

clean:
	rm -rf .venv target dist python/snpcore/_core.abi3.so

.venv/ready:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11+: set PYTHON=")'
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet 'pip>=25.1' 'maturin>=1.9.4,<2'
	touch $@
