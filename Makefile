PYTHON ?= python3
HOST = $(or $(COREFIT_HOST),127.0.0.1)
PORT ?= $(or $(COREFIT_PORT),8000)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run test test-all bench lint generated constraints

run: .venv/.run
	exec $(BIN)/corefit serve --host $(HOST) --port $(PORT)

# The tests start many interpreters, which need bytecode even under PYTHONDONTWRITEBYTECODE.
test: MARKERS = not slow
test test-all: .venv/.dev
	$(BIN)/corefit compile
	$(BIN)/python -m compileall -q app
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile -ra -m '$(MARKERS)' $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# A pinned BLAS core type would slow the peers, so it is unset.
bench: .venv/.peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.speed $(ARGS)

generated: .venv/.dev
	$(BIN)/corefit openapi > openapi/openapi.json
	$(BIN)/python -m workbench.python_types > app/corefit/client/types.py

# Pin whatever a fresh install resolves to today.
constraints:
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/python -m pip install --quiet -e '.[dev]'
	.venv-pins/bin/python -m pip list --format freeze --exclude corefit --exclude pip \
		--exclude setuptools > constraints.txt
	rm -r .venv-pins

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "corefit needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing corefit into .venv"
	$(INSTALL) -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing corefit and its test tools into .venv"
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/.run

.venv/.peers: benchmarks/peers.txt .venv/.dev
	$(INSTALL) -r benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet 'numpy<2' cython setuptools wheel scikit-learn
	.venv-peers/bin/python -m pip install --quiet 'numpy<2' open3d-cpu==0.20.0
	.venv-peers/bin/python -m pip install --quiet --no-deps bico==0.1.5
	.venv-peers/bin/python -m pip install --quiet --no-deps --no-build-isolation cyminiball==2.1.2
	touch $@
