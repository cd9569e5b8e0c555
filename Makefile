PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALLED_DEV := .venv/.installed-dev
# Two test processes of one thread each, which may cache the bytecode that every worker imports.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 2 --dist worksteal
# Lints and formats the report's scripts and style sheets.
BIOME := npx --yes @biomejs/biome@2.6.12

.PHONY: install install-dev demo lint quick test wheel-check bench constraints

install: $(INSTALLED)
install-dev: $(INSTALLED_DEV)

$(BIN)/python:
	@$(PYTHON) tools/check_platform.py
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	@tools/install_cpu_torch.sh $(BIN)/python constraints.txt
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[eot]'
	touch $@

$(INSTALLED_DEV): pyproject.toml constraints.txt | $(BIN)/python
	@tools/install_cpu_torch.sh $(BIN)/python constraints.txt
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/turnnat demo

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIOME) ci --error-on-warnings

# Leaves out the tests that take a second or more; `test` has it all.
quick: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(PYTEST) -q -m 'not (ray or cluster or browser or large_model or slow)'

test: lint
	$(PYTEST)

wheel-check: $(INSTALLED)
	tools/check_wheel.sh

bench: $(INSTALLED_DEV)
	$(BIN)/python -m benchmarks

# Records the environment's exact versions, after a dependency was added or upgraded by hand.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude turnnat-ray --exclude pip | sed 's/+.*//' > constraints.txt
