PYTHON ?= python3
PORT ?= 8000
# On Linux, PyPI's torch brings gigabytes of CUDA that training does not use. If this index is empty or out of
# reach, pip's own settings say where torch comes from.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# The tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint demo-model constraints

demo: .venv/serving
	$(BIN)/gridhelm serve --port $(PORT)

test: .venv/developing
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# The oldest releases that pyproject.toml admits, in front of the pinned ones, on tests that assert set-points.
test-lowest: .venv/lowest
	PYTHONPATH=$(CURDIR)/.venv/lowest PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/pytest -p xdist --numprocesses 2 \
		tests/api/test_telemetry.py tests/api/test_process.py tests/release \
		tests/lifecycle/test_client.py tests/files/test_history.py -k "not stored_model_serves"

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo-model: .venv/developing
	$(BIN)/python -m gridhelm_training.demo

# Pins what is installed. To upgrade a library, install the newer one into .venv first.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/serving: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# uv is several times faster than pip, but does not read pip's settings, so pip installs torch.
.venv/developing: pyproject.toml constraints.txt | $(BIN)/python
	-$(if $(TORCH_INDEX),$(INSTALL) --retries 0 --timeout 15 --no-deps --index-url $(TORCH_INDEX) torch)
	$(INSTALL) --no-deps --no-compile torch uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt --editable ".[dev]"
	touch $@

# Without torch, whose lower bound is the pinned release.
.venv/lowest: .venv/developing
	rm -rf $@
	echo torch | $(BIN)/uv pip install --quiet --python $(BIN)/python --target $@ --resolution lowest-direct \
		--requirements pyproject.toml --extra train --excludes -
