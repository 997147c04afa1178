PYTHON ?= python3
export PIP_DISABLE_PIP_VERSION_CHECK = 1

.PHONY: demo test

# Composes an example clip and reads it. Needs no torch and no system library.
demo: .venv-demo/ready
	.venv-demo/bin/dactylo compose --phrases examples/demo.txt --out build/demo --overwrite
	@echo "The example is composed from average handshapes, not recorded. It spells: $$(cat examples/demo.txt)"
	.venv-demo/bin/dactylo transcribe build/demo

test: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/pytest

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable ".[all,dev]"
	@touch $@
