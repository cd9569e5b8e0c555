PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALLED_MODELS := .venv/.installed-models
INSTALLED_DEV := .venv/.installed-dev
# Two test processes of one thread each, which may cache the bytecode that every worker imports.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 2 --dist worksteal
# Lints and formats the report's scripts and style sheets.
BIOME := npx --yes @biomejs/biome@2.6.12

.PHONY: install install-dev install-gpu demo lint quick test wheel-check bench gpu-check constraints

install: $(INSTALLED)
install-dev: $(INSTALLED_DEV)

$(BIN)/python:
	@$(PYTHON) tools/check_platform.py
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	@tools/install_cpu_torch.sh $(BIN)/python constraints.txt
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[eot]'
	touch $@

$(INSTALLED_MODELS): pyproject.toml constraints.txt | $(BIN)/python
	@tools/install_cpu_torch.sh $(BIN)/python constraints.txt
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[eot,dualturn,whisper]'
	touch $@ $(INSTALLED)

$(INSTALLED_DEV): pyproject.toml constraints.txt | $(BIN)/python
	@tools/install_cpu_torch.sh $(BIN)/python constraints.txt
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ $(INSTALLED) $(INSTALLED_MODELS)

# On a card, Whisper needs an older cuBLAS than PyTorch brings. The other models run without it.
install-gpu: $(INSTALLED_MODELS)
	-if nvidia-smi -L >/dev/null 2>&1; then $(BIN)/python -m pip install --quiet --retries 1 nvidia-cublas-cu12; fi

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

gpu-check: install-gpu
	$(BIN)/python -m benchmarks.gpu_check

# Records the environment's exact versions, after a dependency was added or upgraded by hand.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude turnnat-ray --exclude pip | sed 's/+.*//' > constraints.txt
