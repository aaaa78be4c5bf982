# Each target sets up what it needs, in .venv. `make extension` needs only Python.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One fixed torch, so that training is repeatable and a CPU build is taken where one is on offer.
TORCH := torch==2.13.0
# What Qt and VTK load, the browser that tests the report, and what checks the CMake files.
DEBIAN_PACKAGES := chromium chromium-driver cmake fonts-dejavu-core g++ libdbus-1-3 libegl1 libfontconfig1 libgl1 \
	libgl1-mesa-dri libglib2.0-0 libx11-6 libxext6 libxkbcommon0 libxrender1

.PHONY: demo test lint extension wheels system-packages

demo: $(VENV)/.runtime
	$(BIN)/cttissue demo -o cttissue-demo

test: system-packages $(VENV)/.development
	$(BIN)/python -m pytest $(TESTS)

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

extension:
	$(PYTHON) extension/archive.py $(if $(SLICER),--slicer $(SLICER)) $(if $(MACOS_REVISION),--macos-revision $(MACOS_REVISION))

wheels: $(BIN)/python
	$(BIN)/python -m CTTissueLib.install_wheels $(PLATFORM) dist/wheels-$(PLATFORM)

# On Debian and Ubuntu, root installs what is missing and anyone else is told the command.
system-packages:
	@if command -v apt-get >/dev/null && apt-get --simulate --no-upgrade --no-install-recommends install \
			$(DEBIAN_PACKAGES) 2>&1 | grep -qE '^(Inst|E:)'; then \
		if [ "$$(id -u)" = 0 ]; then \
			apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
			apt-get install -qq --no-upgrade --no-install-recommends $(DEBIAN_PACKAGES); \
		else echo "Some tests need system packages: sudo apt-get install $(DEBIAN_PACKAGES)"; fi; \
	fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test,train,cluster]" $(TORCH)
	@touch $@ $(VENV)/.runtime
