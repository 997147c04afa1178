PYTHON ?= python3
# The newest that every dependency has wheels for. ONNX Runtime and LiteRT have none for 3.15.
NEWEST_PYTHON = 3.14
PLATFORMS = x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc

export PIP_DISABLE_PIP_VERSION_CHECK = 1
export UV_PYTHON_DOWNLOADS = never
# Containers often set this, and then each process that a test starts compiles torch again.
unexport PYTHONDONTWRITEBYTECODE
UV = .venv-uv/bin/uv
NEWEST = .venv-python$(NEWEST_PYTHON)/bin/python
PYTEST = pytest --numprocesses 2 --dist loadfile

.PHONY: demo demo-text site notebooks lint lint-python lint-web check test pytest
.PHONY: test-wheel test-newest test-lowest test-platforms test-xla test-engines test-browsers

# Composes an example clip and reads it. Needs no torch.
demo: .venv-demo/ready
	.venv-demo/bin/dactylo compose --phrases examples/demo.txt --out build/demo --overwrite
	@echo "The example is composed from average handshapes, not recorded. It spells: $$(cat examples/demo.txt)"
	.venv-demo/bin/dactylo transcribe build/demo

# Trains a classifier on MiniLM with a small table and labels new texts. Fetches torch and the model.
demo-text: .venv-demo-text/ready
	@echo "The example's 60 messages are synthetic and model-labelled."
	.venv-demo-text/bin/dactylo train text examples/synthetic-tickets.csv --out build/tickets --overwrite
	.venv-demo-text/bin/dactylo classify build/tickets \
		--text "You billed me for something I never bought" \
		--text "Nothing has come in the post yet" \
		--text "The toaster sparks when I use it"

# Builds the built-in model's static site in build/site. Needs npm, and no torch.
site: .venv-demo/ready
	.venv-demo/bin/dactylo export builtin --format web --out build/site --overwrite

# Runs the example notebooks on their stand-in data, and stores their outputs. Takes five minutes.
notebooks: .venv/ready | $(UV)
	$(UV) pip install --quiet --python .venv --constraint constraints.txt \
		ipykernel ipywidgets nbconvert
	mkdir -p build/notebooks && cp examples/*.ipynb build/notebooks
	.venv/bin/jupyter nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False \
		build/notebooks/*.ipynb
	cp build/notebooks/*.ipynb examples

lint: lint-python lint-web

lint-python: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

ifeq ($(CI)$(shell command -v npm),)
lint-web:
	@echo "Skipping Biome and tsc, as npm is not installed."
else
lint-web: node_modules/.package-lock.json
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc
endif

# The linters and the quick tests, in about a minute.
check: lint
	OMP_NUM_THREADS=1 .venv/bin/$(PYTEST) -m "not slow"

# The linters and every test.
test: lint pytest

pytest: .venv/ready
	OMP_NUM_THREADS=1 .venv/bin/$(PYTEST)

# Installs the built wheel as users get it, on the newest Python, and uses it.
test-wheel: $(UV) $(NEWEST)
	$(UV) build --quiet --wheel --clear --python $(NEWEST) --out-dir build/wheel
	$(UV) venv --quiet --clear --python $(NEWEST) .venv-wheel
	for extra in video serve; do \
		$(UV) pip install --quiet --python .venv-wheel --constraint constraints-newest.txt \
			"$$(echo build/wheel/*.whl)[$$extra]" && \
		.venv-wheel/bin/python -I scripts/check_install.py $$extra || exit; \
	done

# Refreshes constraints-newest.txt, and runs every test on those releases. torch takes 3 GB.
test-newest: $(UV) $(NEWEST) test-platforms
	$(UV) pip compile --quiet --upgrade --python $(NEWEST) --extra all --extra dev --no-annotate \
		--custom-compile-command "make test-newest" pyproject.toml -o constraints-newest.txt
	$(UV) venv --quiet --clear --python $(NEWEST) .venv-newest
	$(UV) pip install --quiet --python .venv-newest --constraint constraints-newest.txt \
		--editable ".[all,dev]"
	OMP_NUM_THREADS=1 .venv-newest/bin/$(PYTEST)

# Runs every test on the lowest versions that pyproject.toml allows. PYTHON should be 3.11.
test-lowest: $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .venv-lowest
	$(UV) pip install --quiet --python .venv-lowest --resolution lowest-direct \
		--editable ".[all,dev]"
	OMP_NUM_THREADS=1 .venv-lowest/bin/$(PYTEST)

# Trains both tasks as a TPU would, on torch_xla's CPU device. Linux on x86-64, and Python to 3.13.
test-xla: $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .venv-xla
	$(UV) pip install --quiet --python .venv-xla --editable ".[train-base,video,dev]" \
		"torch==2.9.*" "torch_xla==2.9.*"
	PJRT_DEVICE=CPU .venv-xla/bin/pytest tests/training/test_xla.py

# Asks the resolver whether [all] has wheels for each platform, on the oldest and newest Python.
test-platforms: $(UV)
	for platform in $(PLATFORMS); do for python in 3.11 $(NEWEST_PYTHON); do \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(UV) pip compile --quiet --extra all --only-binary :all: \
			--python-platform $$platform --python-version $$python pyproject.toml >/dev/null || exit; \
		echo "dactylo[all] resolves for $$platform on Python $$python."; \
	done; done

# Labels a table on a local Ray and a local Spark, and checks them against `classify`. Needs Java 17.
MODEL ?= tests/format-1/text
TABLE ?= examples/synthetic-tickets.csv
test-engines: $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .venv-engines
	$(UV) pip install --quiet --python .venv-engines --editable . "ray[data]" "pyspark[sql]"
	.venv-engines/bin/python benchmarks/engines.py $(MODEL) $(TABLE)

# Runs the page and the reports in Firefox and WebKit. Needs geckodriver, and Debian's firefox-esr,
# webkit2gtk-driver, xvfb and xauth.
test-browsers: .venv/ready | $(UV)
	$(UV) pip install --quiet --python .venv selenium
	OMP_NUM_THREADS=1 xvfb-run --auto-servernum .venv/bin/pytest tests/web/other_browsers.py

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --loglevel=error

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet --constraint constraints.txt uv

$(NEWEST):
	if python$(NEWEST_PYTHON) -V >/dev/null 2>&1; then python$(NEWEST_PYTHON) -m venv $(abspath $(@D)/..); else \
		micromamba create --quiet --yes --prefix $(abspath $(@D)/..) --channel conda-forge \
			python=$(NEWEST_PYTHON); \
	fi

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv-demo-text/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo-text
	.venv-demo-text/bin/pip install --quiet --constraint constraints.txt --editable ".[train]"
	@touch $@

# uv is several times faster than pip, but would miss a CPU build of torch that pip is set to find.
.venv/ready: pyproject.toml constraints.txt | $(UV)
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --no-deps --constraint constraints.txt torch
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable ".[all,dev]"
	@touch $@
