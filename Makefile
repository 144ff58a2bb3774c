PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

.PHONY: install run test lint test-quick test-slow test-bounds test-oldest test-newest bench gpu-check

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) '.[dev]'
	touch $@ .venv/.installed

run: install
	$(BIN)/hsizoo train $(ARGS)

test: lint test-quick

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-quick: .venv/.installed-dev
	$(PYTEST) --dist loadfile $(ARGS)

# The rest of the zoo in the tests that `make test` runs on a few models, the simulated second device, parallel fits,
# SpreadNet's accuracy on real scenes, and a long fuzz.
test-slow: .venv/.installed-dev
	$(PYTEST) -m slow $(ARGS)

# A short suite on the oldest and on the newest versions that pyproject.toml allows. The oldest need Python 3.11.
# TORCH=2.13.0 keeps torch at one version.
BOUNDS ?= .venv-bounds
SHORT_SUITE := tests/io tests/data tests/checkpoint tests/reports tests/cli/test_train.py \
	tests/cli/test_predict.py tests/cli/test_sweep.py

test-bounds: test-oldest test-newest

test-oldest test-newest: test-%:
	$(PYTHON) -m venv --clear $(BOUNDS)/$*
	$(PYTHON) -m tests.bounds $* $(TORCH) > $(BOUNDS)/$*.txt
	$(BOUNDS)/$*/bin/python -m pip install --quiet --constraint $(BOUNDS)/$*.txt --editable '.[test]'
	OMP_NUM_THREADS=1 $(BOUNDS)/$*/bin/python -m pytest $(SHORT_SUITE) $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

gpu-check: .venv/.installed-dev
	$(BIN)/python -m tests.benchmarks.gpu_check $(ARGS)
