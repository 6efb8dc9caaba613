PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 14))'

.PHONY: help setup demo test lint

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' $(MAKEFILE_LIST)

setup: $(READY) ## Build .venv with the package and all that the tests use

demo: $(READY) ## Train and test on drawn scenes
	$(BIN)/python -m wsod_lightning +experiment=demo

test: $(READY) ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses logical --maxprocesses 4 --dist worksteal

lint: $(READY) ## Run ruff on all code, and mypy on the package
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(READY): pyproject.toml constraints.txt
	@test -d .venv || $(PYTHON) $(IS_RECENT) \
		|| { echo "This needs Python 3.14. Name it, as in: make setup PYTHON=/path/to/python3.14"; exit 1; }
	test -d .venv || $(PYTHON) -m venv .venv
	@$(BIN)/python $(IS_RECENT) || { echo ".venv is not of Python 3.14. Delete it, and run make again."; exit 1; }
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m pip install --no-deps --group reference
	touch $@
