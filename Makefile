# Each target sets up what it needs in .venv. Only Python 3.14, Rust 1.100 and make must be there.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
EXTRAS := plots,files,trees,onnx,dask,dev
SOURCES := Cargo.toml Cargo.lock $(shell find rust -name target -prune -o \( -name '*.rs' -o -name Cargo.toml \) -print)

export PATH := $(BIN):$(PATH)
export PYO3_PYTHON := $(BIN)/python
# Pinned, so that a new release of a library cannot break a fresh clone.
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --build-constraint constraints.txt

.PHONY: demo test lint dist check-dist bench update-constraints

demo: $(VENV)/.built
	$(BIN)/lambdafair demo

test: $(VENV)/.extras $(VENV)/.built
	cargo test --workspace --locked
	$(BIN)/pytest -q

lint: $(VENV)/.extras $(VENV)/.built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python scripts/check_docstrings.py
	$(BIN)/python -m mypy.stubtest lambdafair._core
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cd examples/service && cargo fmt --check && cargo clippy --all-targets --locked -- -D warnings
	cd rust/model/fuzz && cargo fmt --check && cargo clippy -- -D warnings
	cd rust/capi/fuzz && cargo fmt --check && cargo clippy -- -D warnings

# The wheel is built from the sdist, which shows that the sdist is whole.
dist: $(VENV)/.extras
	rm -rf dist
	$(BIN)/maturin build --release --sdist --out dist

check-dist: dist
	scripts/check-install dist/*.whl

# make bench NAME=audit runs benches/audit.py.
bench: $(VENV)/.bench $(VENV)/.built
	$(BIN)/python benches/$(NAME).py $(ARGS)

update-constraints: | $(BIN)/python
	$(BIN)/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[$(EXTRAS),bench]'
	{ grep '^#' constraints.txt; $(BIN)/pip freeze --exclude-editable; } > $(VENV)/constraints.txt
	mv $(VENV)/constraints.txt constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml constraints.txt $(SOURCES) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.extras: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@ $(VENV)/.built

$(VENV)/.bench: $(VENV)/.extras
	$(INSTALL) --editable '.[bench]'
	touch $@
