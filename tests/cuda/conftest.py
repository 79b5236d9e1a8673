import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpu_dap.targets import toolchains
from gpu_dap.targets.cuda.probes.assembler import Assembler
from tests.conftest import prefix
from tests.cuda import releases

HERE = Path(__file__).parent
RECORDING = bool(os.environ.get("GPU_DAP_RECORD"))
# Some releases of Numba need a name that NumPy has since removed.
NUMBA_SHIM = "import numpy, runpy, sys; numpy.row_stack = numpy.vstack; runpy.run_path(sys.argv[1], None, '__main__')"


def record_core(name, source, compiler, arguments):
    """Whether the program left one. A core holds the paths of its sources, so they are built somewhere plain."""
    folder = Path("/tmp/gpu-dap-cores")
    folder.mkdir(exist_ok=True)
    shutil.copy(source, folder)
    if compiler:
        subprocess.run([*compiler, source.name], cwd=folder, check=True)
    dumping = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1", "CUDA_COREDUMP_GENERATION_FLAGS": "skip_abort"}
    command, environment = ["./a.out"] * bool(compiler) + arguments, os.environ | dumping | {"CUDA_COREDUMP_FILE": name}
    subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    if not (folder / name).exists():
        return False
    (HERE.parent / "cores" / f"{name}.cudacore.xz").write_bytes(lzma.compress((folder / name).read_bytes()))
    (folder / name).unlink()
    return True


class Cuda:
    """Gives launch configurations: for the GPU, or for a replay of what cuda-gdb said there."""

    def __init__(self, request, tmp_path):
        self.is_live = request.param == "live"
        self._request, self._folder = request, tmp_path

    def build(self, source, *flags):
        """A replay needs an executable, but not that one."""
        if self.is_live:
            return self._request.getfixturevalue("build_cuda")(source, *flags)
        return self._request.getfixturevalue("plain")

    def __call__(self, source, *arguments, flags=()):
        if source.suffix == ".py":
            program, arguments = sys.executable, [source, *arguments]
        else:
            program = self.build(source, *flags)
        return {"program": program, "args": list(map(str, arguments))} | self.debugger(program)

    def debugger(self, program):
        if self.is_live and not (RECORDING and self._request.node.get_closest_marker("recorded")):
            return {}
        name = re.sub(r"\W+", "-", re.sub(r"^test_|\b(live|replay)\b", "", self._request.node.name)).strip("-")
        mode = "record" if self.is_live else "replay"
        kept, plain = HERE / "transcripts" / f"{name}.json.xz", self._folder / "transcript.json"
        if self.is_live:
            self._request.addfinalizer(lambda: kept.write_bytes(lzma.compress(plain.read_bytes())))
        command = [sys.executable, HERE / "transcript.py", mode, plain if self.is_live else kept, program]
        script = self._folder / "cuda-gdb"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        script.chmod(0o700)
        return {
            "debuggerPath": script,
            "debuggerEnv": {"REAL_CUDA_GDB": shutil.which("cuda-gdb") or ""},
        }


def pytest_generate_tests(metafunc):
    """Only a GPU can record a transcript, so few tests have one: those of what no core and no pure test can show."""
    if "cuda" in metafunc.fixturenames:
        recorded = metafunc.definition.get_closest_marker("recorded")
        live = [pytest.param("live", marks=pytest.mark.gpu)]
        metafunc.parametrize("cuda", live + ["replay"] * bool(recorded), indirect=True)


@pytest.fixture
def cuda(request, tmp_path):
    return Cuda(request, tmp_path)


@pytest.fixture(params=releases.RELEASES)
def release(request):
    return request.param


@pytest.fixture
def debugger(release):
    return releases.cuda_gdb(release)


@pytest.fixture
def dumped(core, debugger):
    """Gives the launch configuration that opens a core file with one release of cuda-gdb."""
    return lambda name: {"coreDumpPath": core(name), "debuggerPath": debugger}


@pytest.fixture(scope="session")
def compiled(build):
    def compile_(source, architecture, *flags, kind="cubin"):
        command = [prefix(toolchains.NVCC) / "bin/nvcc", "-w", "--extended-lambda", f"-{kind}", *flags, source]
        return build(
            f"{source.stem}{architecture}{''.join(Path(flag).name for flag in flags)}.{kind}",
            *command,
            f"-arch=sm_{architecture}",
        ).read_bytes()

    return compile_


@pytest.fixture
def assembler(tmp_path):
    return Assembler(str(prefix(toolchains.NVCC) / "bin/cuda-gdb"), tmp_path)
