PYTHON ?= python3
BIN := .venv/bin
CACHE := $(or $(GPU_DAP_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpu-dap)

.PHONY: demo demo-job test check walk oracle test-gpu test-hardware record-cuda bench toolchains oclgrind

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/ready
	$(BIN)/gpu-dap setup opencl
	mkdir -p build
	$(CC) -g examples/opencl/host.c -o build/host -I'$(CACHE)/opencl/include' -L'$(CACHE)/opencl/lib' -lOpenCL
	$(BIN)/gpu-dap inspect --break 'blur.cl:17 @global(19,13)' -- build/host examples/opencl/blur.cl blur 32x16 8x4

# Status 3 says that time ran out, as it should in a job that hangs.
demo-job: .venv/ready
	$(BIN)/gpu-dap setup opencl
	$(BIN)/gpu-dap setup mpich
	mkdir -p build
	$(CC) -g examples/mpi/solve.c -o build/solve -I'$(CACHE)/opencl/include' -L'$(CACHE)/opencl/lib' -lOpenCL \
		-I'$(CACHE)/mpich/include' -L'$(CACHE)/mpich/lib' -Wl,-rpath,'$(CACHE)/mpich/lib' -lmpi
	$(BIN)/gpu-dap inspect --where --timeout 15 -- \
		'$(CACHE)/mpich/bin/mpiexec' -n 4 build/solve examples/mpi/relax.cl hang; test $$? = 3

toolchains: .venv/ready
	$(BIN)/gpu-dap setup opencl
	$(BIN)/gpu-dap setup sycl
	$(BIN)/gpu-dap setup cuda-core
	$(BIN)/gpu-dap setup nvcc
	$(BIN)/gpu-dap setup openmpi
	$(BIN)/gpu-dap setup mpich

# The checks are tested and timed beside it. conda-forge has none.
oclgrind:
	command -v oclgrind || { apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes oclgrind; } || \
		{ echo "Install oclgrind with the system's package manager."; exit 1; }

check: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where Python may write no bytecode, each test's adapter would compile the whole package anew.
test: check check-extension toolchains editor-tools oclgrind
	$(BIN)/python -m compileall -q gpu_dap tests/standins
	$(BIN)/pytest --numprocesses auto

walk: .venv/ready
	$(BIN)/gpu-dap setup opencl
	WALK_SEEDS=10 WALK_REQUESTS=1000 $(BIN)/pytest --numprocesses auto tests/test_random_walk.py

oracle: toolchains
	ORACLE_SEEDS=200 $(BIN)/pytest --numprocesses auto tests/oracle

# Needs an NVIDIA GPU, nvcc and cuda-gdb; without them it fails rather than skips.
test-gpu: .venv/ready
	$(BIN)/pytest -m gpu --require-gpu

# Records the core files and cuda-gdb transcripts that stand in for the GPU in `make test`.
record-cuda: .venv/ready
	GPU_DAP_RECORD=1 $(BIN)/pytest -m gpu --require-gpu tests/cuda -k 'recorded or test_faults.py'

bench: .venv/ready oclgrind editor-tools
	$(BIN)/gpu-dap setup opencl
	$(BIN)/gpu-dap setup sycl
	$(BIN)/gpu-dap setup openmpi
	$(PYTHON) -m venv build/mdb
	build/mdb/bin/pip install --quiet mdb-debugger
	$(BIN)/python -m benchmarks

# The conformance suite on real hardware. GPU is rocm, intel or cuda.
test-hardware: .venv/ready
	$(BIN)/pytest tests/conformance --hardware $(GPU)

include vscode-extension/extension.mk
