# Each command sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile

# Modules are compiled once, when first used. The tests start hundreds of processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-arm test-windows bench

demo: .venv/demo-ready
	$(BIN)/python examples/demo.py

test: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8

# The engine's tests on AArch64, under QEMU. ARGS are pytest's.
test-arm: .venv/ready
	PYTHON=$(BIN)/python .ci/aarch64 tests/api tests/engine tests/ndimage tests/peaks $(or $(ARGS),--numprocesses auto)

# The tests on Windows's Python, under Wine. It needs micromamba. ARGS are files or folders.
WINDOWS_TESTS := tests/api tests/cli tests/formats tests/scenes tests/selection tests/storage/test_*.py
test-windows: .venv/ready
	PYTHON=$(BIN)/python .ci/windows $(or $(ARGS),$(WINDOWS_TESTS))

# ARGS are a suite and its options. Without ARGS, this lists the suites.
bench: .venv/bench-ready
	$(BIN)/python -m benchmarks $(ARGS)

.venv/ready:
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=25.1"
	touch $@

.venv/demo-ready: pyproject.toml .venv/ready
	$(INSTALL) --editable ".[raster]"
	touch $@

.venv/test-ready: pyproject.toml .venv/ready
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable ".[all]" --group test --group test-torch
	touch $@

# Without its dependencies, OpenVINO comes without its telemetry.
.venv/bench-ready: .venv/test-ready
	$(INSTALL) --group bench
	$(INSTALL) --no-deps openvino
	touch $@
