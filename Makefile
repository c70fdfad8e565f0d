PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SEEDS ?= 0:20000
ROUNDS ?= 200
DEVICES ?= cpu
PYTHONS ?= python3.11 python3.12 python3.13
WAYS ?= wheel sdist git
# `make drivers` writes this file, which tells the OpenCL and Vulkan loaders where the software drivers are.
WITH_DRIVERS := if [ -f .drivers/env.sh ]; then . .drivers/env.sh; fi;
PYTEST := $(BIN)/python -m pytest --numprocesses auto --dist worksteal

.PHONY: install packages demo test test-all test-arm fuzz sanitize bindings lint drivers bench

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml setup.py $(wildcard native/*/*)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@

demo: install
	$(BIN)/manycore demo

test: install
	$(PYTEST) --tier=quick

# All that `make test` leaves out. What needs a driver or a framework is skipped until `make drivers` has run.
test-all: install
	$(WITH_DRIVERS) $(PYTEST) --tier=extended

# CASES takes the options of `manycore check`, such as -k atomics.
test-arm: install
	PYTHON=$(abspath $(BIN))/python tools/check_arm.sh $(CASES)

fuzz: install
	$(WITH_DRIVERS) $(BIN)/python -m fuzz $(SEEDS) --rotate --log build/fuzz/log.jsonl

sanitize: install
	$(WITH_DRIVERS) $(BIN)/python tools/sanitize.py $(ROUNDS) $(DEVICES)

packages: install
	$(BIN)/python tools/check_packages.py $(PYTHONS) --ways $(WAYS) --extras

# mypy needs the vendors' bindings too.
bindings: install
	$(BIN)/python -m pip install --quiet --editable ".[cuda,hip,opencl,vulkan]"

lint: bindings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

drivers: bindings
	$(BIN)/python -m pip install --quiet --editable ".[interop]"
	tools/install_drivers.sh

bench: drivers
	benchmarks/install_peers.sh
	$(WITH_DRIVERS) $(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.yardstick
	$(WITH_DRIVERS) $(BIN)/python -m benchmarks.yardstick.devices intel
	$(BIN)/python -m benchmarks.machine_code
	$(BIN)/python -m benchmarks.cliffs
	$(BIN)/python -m benchmarks.operators
	$(BIN)/python -m benchmarks.namespace
	$(BIN)/python -m benchmarks.llm
	$(BIN)/python -m benchmarks.gemm
	$(BIN)/python -m benchmarks.vectors
	$(BIN)/python -m benchmarks.slices
	$(BIN)/python -m benchmarks.vectorize
	$(BIN)/python -m benchmarks.gradients
