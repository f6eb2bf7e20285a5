PYTHON ?= python3
BIN := .venv/bin
TOOLS := $(CURDIR)/.tools
WINDOWS := .tools/windows
FOR_WINDOWS := --quiet --python $(BIN)/python --python-platform windows --python-version 3.11 \
	--target $(WINDOWS)/python/Lib/site-packages
MODEL := HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: demo test lint wheel-check bench test-real test-windows

demo: .venv/.installed
	@$(BIN)/jevtime demo

test: .venv/.installed-dev
	$(BIN)/python -m compileall -q jevtime  # once, where each of the tests' processes might otherwise do it
	$(BIN)/pytest --numprocesses 6 --dist worksteal  # more than the cores, since most tests wait for a server

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/.installed
	bash .ci/wheel-check $(PYTHON)

# Needs cc and micromamba, and wrk and nginx on the PATH. BENCH=timing runs one part.
# RELEASE=FOLDER names a checkout with its own .venv, whose search is then measured as well.
bench: .venv/.installed-dev .tools/k6 .tools/aiperf/bin/aiperf .tools/guidellm/bin/guidellm .tools/llama \
		.tools/smollm2-135m-q8_0.gguf
	PATH="$$PATH:$(TOOLS)/k6/bin:$(TOOLS)/aiperf/bin:$(TOOLS)/guidellm/bin:$(TOOLS)/llama/bin" \
		$(BIN)/python -m tests.benchmarks $(BENCH)

# Needs micromamba, and downloads about 2 GB.
test-real: .venv/.installed-dev .tools/llama .tools/smollm2-135m-q8_0.gguf .tools/own-code
	PATH="$$PATH:$(TOOLS)/llama/bin:$(TOOLS)/real/bin" $(BIN)/pytest tests/real -s

# Needs Linux, micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32.
# uv installs the packages, because pip would choose among the dependencies as for this machine.
test-windows: .venv/.installed-dev .tools/uv/bin/uv $(WINDOWS)/python/python.exe $(WINDOWS)/bcryptprimitives.dll
	.tools/uv/bin/uv pip install $(FOR_WINDOWS) --only-binary :all: --requirement pyproject.toml
	.tools/uv/bin/uv pip install $(FOR_WINDOWS) --no-deps --reinstall .
	cp tests/windows/sitecustomize.py $(WINDOWS)/python/Lib/site-packages
	tests/windows/with-wine $(WINDOWS) $(BIN)/pytest tests/windows/under_wine.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

.tools/k6:
	micromamba create --yes --quiet --prefix $(TOOLS)/k6 --channel conda-forge k6

.tools/aiperf/bin/aiperf:
	$(PYTHON) -m venv .tools/aiperf
	.tools/aiperf/bin/pip install --quiet aiperf

.tools/guidellm/bin/guidellm:
	$(PYTHON) -m venv .tools/guidellm
	.tools/guidellm/bin/pip install --quiet torch==2.13.0
	.tools/guidellm/bin/pip install --quiet guidellm==0.8.1

.tools/own-code:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet openai==3.77.0 deepeval==4.3.1

.tools/llama:
	micromamba create --yes --quiet --prefix $(TOOLS)/llama --channel conda-forge 'llama.cpp=*=cpu*'

.tools/smollm2-135m-q8_0.gguf:
	$(PYTHON) -m venv .tools/real
	.tools/real/bin/pip install --quiet torch==2.13.0
	.tools/real/bin/pip install --quiet llm2jev==0.6.1 accelerate pillow gguf==0.19.0 huggingface_hub
	.tools/real/bin/hf download $(MODEL) config.json tokenizer.json tokenizer_config.json model.safetensors \
		--local-dir .tools/SmolLM2-135M-Instruct
	.tools/real/bin/python tests/real/to_gguf.py .tools/SmolLM2-135M-Instruct $@

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

# Python 3.12 calls WMI, which Wine 8.0 lacks.
$(WINDOWS)/python/python.exe:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --platform win-64 --channel conda-forge python=3.11

$(WINDOWS)/bcryptprimitives.dll: tests/windows/bcryptprimitives.c
	mkdir -p $(@D)
	x86_64-w64-mingw32-gcc -shared -o $@ $< -ladvapi32
