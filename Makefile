PYTHON = python3
VENV = .venv
BIN = $(VENV)/bin
PORT = 8000

.PHONY: help demo test lint format loadtest constraints

help:  ## List these commands
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-13s%s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.demo  ## Train on a grocer's log and serve it (PORT=8000)
	$(BIN)/endcap demo --port $(PORT)

test: $(VENV)/.dev  ## Run the tests (ARGS goes to pytest)
	OMP_NUM_THREADS=1 $(BIN)/pytest $(ARGS)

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
$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[$*]'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
