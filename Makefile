PYTHON ?= python3
BIN := .venv/bin
# The install compiles nothing, so without this every process would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test setup

demo: setup
	$(BIN)/broadsheet demo

test: setup
	scripts/system-packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadscope

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[serve,tune,ray,index,dev]'
	touch $@
