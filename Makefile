PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet
PINNED := --constraint .ci/constraints.txt
# The editable install links each file, so it is redone when a folder gains or loses one.
FOLDERS := $(shell find sdk/python streams tables -type d -not -name __pycache__)

.PHONY: demo install test quick lint kafka chaos hooks recipes bench pins

demo: install
	$(BIN)/runvitals demo

install: .venv/product

# Many tests wait on a broker or a timer, so three at a time pay even on two cores.
# They keep their order, or the fault suite, a file of one test, would start last.
test: .venv/test
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

quick: .venv/test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m 'not slow' $(ARGS)

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm --prefix sdk/typescript ci --silent
	npm --prefix sdk/typescript run lint
	sdk/typescript/node_modules/.bin/biome check --indent-style=space --line-width=110 \
		--skip=style/noDescendingSpecificity streams/server/page/*.js streams/server/page/*.css

kafka: install
	$(BIN)/python -m tests.support.broker $(ARGS)

chaos: .venv/test
	$(BIN)/python -m tests.chaos $(ARGS)

hooks: .venv/test
	$(BIN)/python -m tests.hooks.programs $(ARGS)

recipes: .venv/test
	$(BIN)/python -m tests.recipes $(ARGS)

# Quix Streams holds back libraries that the tests need, so the benchmarks have an environment of their own.
bench: .venv-bench/new-pip
	.venv-bench/bin/python -m pip install --quiet --editable '.[all]' --group bench
	.venv-bench/bin/python -m tests.bench $(ARGS)

pins: .cache/pins/new-pip
	.cache/pins/bin/python -m pip install --quiet '.[all]' --group test --group lint
	.cache/pins/bin/python -m pip freeze --exclude runvitals > .ci/constraints.txt
	rm -r .cache/pins

# The quick start makes .venv by hand, with a pip that may be too old for --group.
.PRECIOUS: %/new-pip
%/new-pip:
	test -x $*/bin/python || $(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet 'pip>=25.1'
	@touch $@

.venv/product: pyproject.toml .ci/constraints.txt $(FOLDERS) | .venv/new-pip
	PYTHONWARNINGS=ignore $(INSTALL) $(PINNED) --editable '.[all]' --config-settings editable_mode=strict
	@touch $@

.venv/test .venv/lint: .venv/%: pyproject.toml .ci/constraints.txt | .venv/product
	$(INSTALL) $(PINNED) --group $*
	@touch $@
