PYTHON ?= python3
export PIP_DISABLE_PIP_VERSION_CHECK = 1

.PHONY: demo demo-text test

# Composes an example clip and reads it. Needs no torch and no system library.
demo: .venv-demo/ready
	.venv-demo/bin/dactylo compose --phrases examples/demo.txt --out build/demo --overwrite
	@echo "The example is composed from average handshapes, not recorded. It spells: $$(cat examples/demo.txt)"
	.venv-demo/bin/dactylo transcribe build/demo

# Fine-tunes MiniLM on a small table and labels new texts. Fetches torch and the model.
demo-text: .venv-demo-text/ready
	@echo "The example's 60 messages are synthetic and model-labelled."
	.venv-demo-text/bin/dactylo train text examples/synthetic-tickets.csv --out build/tickets --overwrite
	.venv-demo-text/bin/dactylo classify build/tickets \
		--text "You billed me for something I never bought" \
		--text "Nothing has come in the post yet" \
		--text "The toaster sparks when I use it"

test: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv-demo-text/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo-text
	.venv-demo-text/bin/pip install --quiet --constraint constraints.txt --editable ".[train]"
	@touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable ".[all,dev]"
	@touch $@
