PYTHON = python3
PYTHON_VERSIONS = 3.11 3.12 3.13 3.14
# On Linux, PyPI's torch brings 3 GB of CUDA. Name one of PyTorch's CUDA indexes to train on a GPU.
TORCH_INDEX = https://download.pytorch.org/whl/cpu
VENV = .venv
BIN = $(VENV)/bin
PORT = 8000
# Two processes, each with whole files, whose tests share servers. ARGS=-n0 runs them in one.
PYTEST = -m pytest --numprocesses 2 --dist loadfile
# The tests start hundreds of processes, each of which would compile the source again without its bytecode.
TEST_VARIABLES = OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=

.PHONY: help demo test test-fast coverage lint format loadtest constraints

help:  ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s%s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.demo  ## Train on a grocer's log and serve it (PORT=8000)
	$(BIN)/endcap demo --port $(PORT)

test: $(VENV)/.dev  ## Run the tests (ARGS goes to pytest)
	$(TEST_VARIABLES) $(BIN)/python $(PYTEST) $(ARGS)

test-fast: $(VENV)/.dev  ## Run the quick tests, in under a minute
	$(TEST_VARIABLES) $(BIN)/python $(PYTEST) --fast $(ARGS)

coverage: $(VENV)/.dev  ## Run the tests, and report how much of each file they reach
	$(BIN)/coverage erase
	$(TEST_VARIABLES) $(BIN)/coverage run $(PYTEST) $(ARGS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

lint: $(VENV)/.dev  ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev  ## Fix the style
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

loadtest: $(VENV)/.dev  ## Send shoppers to a throwaway copy of the demo (ARGS goes to loadtests/run.py)
	$(BIN)/endcap demo --train-only
	$(BIN)/python loadtests/run.py --dir endcap-demo $(ARGS)

constraints: $(VENV)/.dev  ## Pin the versions that are installed now
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

# Each of these files says that the extra of its name is installed.
$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt $(BIN)/pip
ifeq ($(shell uname),Linux)
	$(BIN)/pip install --constraint constraints.txt --no-deps --index-url $(TORCH_INDEX) --retries 1 --timeout 5 torch \
		|| echo "Taking torch from PyPI instead. That build includes CUDA, and is about 3 GB."
endif
	$(BIN)/pip install --constraint constraints.txt --editable '.[$*]'
	touch $@

version_of = $(shell $(1) -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2> /dev/null)
usable_version = $(filter $(PYTHON_VERSIONS),$(call version_of,$(PYTHON)))

# The environment is made again if its Python is unsupported or gone, or isn't the one that PYTHON=... asks for.
kept_versions = $(if $(filter file,$(origin PYTHON)),$(PYTHON_VERSIONS),$(usable_version))
ifeq ($(filter $(kept_versions),$(call version_of,$(BIN)/python)),)
.PHONY: $(BIN)/pip
endif

$(BIN)/pip:
	$(if $(usable_version),,$(error Endcap needs Python $(firstword $(PYTHON_VERSIONS)) to $(lastword $(PYTHON_VERSIONS)), \
		but $(PYTHON) is $(or $(call version_of,$(PYTHON)),missing). Name another, as in `make demo PYTHON=python3.13`))
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
