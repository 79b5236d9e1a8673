import fcntl
import lzma
import os
import shutil
import subprocess

import pytest
from hypothesis import settings

from gpu_dap.targets import toolchains
from tests.support import CONTROL, EXAMPLES, KERNELS, LAUNCHES, PROGRAMS, ROOT, SOLVE, Mpi

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail the GPU tests where they would skip")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (os.path.exists("/dev/nvidiactl") and shutil.which("nvcc")):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)("needs an NVIDIA GPU and nvcc")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Runs a compiler once for each output, however many processes run the tests."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def run(name, *command, env=None):
        with open(folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / name).exists():
                subprocess.run([*map(str, command), "-o", folder / name], check=True, env=os.environ | (env or {}))
        return folder / name

    return run


def prefix(toolchain):
    assert toolchain.installed, f"run `gpu-dap setup {toolchain.name}`"
    return toolchain.prefix


@pytest.fixture(scope="session")
def build_opencl(build):
    where = prefix(toolchains.OPENCL)
    return lambda source: build(source.stem, "cc", "-g", source, f"-I{where}/include", f"-L{where}/lib", "-lOpenCL")


@pytest.fixture(scope="session")
def opencl_host(build_opencl):
    return build_opencl(EXAMPLES / "opencl" / "host.c")


@pytest.fixture
def kernel(opencl_host):
    """The launch configuration that runs one kernel, of kernels.cl by default."""
    return lambda name, *grid, source=KERNELS: {
        "program": opencl_host,
        "target": "cpu",
        "args": [str(source), name, *grid],
    }


@pytest.fixture(scope="session")
def launches(build_opencl):
    """The launch configuration that runs kernels, of kernels.cl by default, for some rounds."""
    program = build_opencl(LAUNCHES)
    return lambda *words, source=KERNELS: {"program": program, "args": [str(source), *map(str, words)]}


@pytest.fixture(scope="session")
def control(build):
    return build("control", "c++", "-g", "-pthread", CONTROL)


@pytest.fixture(scope="session")
def build_sycl(build):
    where = prefix(toolchains.SYCL)
    env = {"ICPXCFG": f"{where}/bin/x86_64-conda-linux-gnu-icpx.cfg"}
    compiler = [where / "bin/icpx", "-fsycl", "-g", "-O0", "-w", f"-Wl,-rpath,{where}/lib"]
    return lambda source, *flags: build(source.stem + "".join(flags), *compiler, *flags, source, env=env)


@pytest.fixture(scope="session")
def plain(build):
    return build("plain", "cc", "-g", "-pthread", PROGRAMS / "plain.c")


@pytest.fixture(scope="session")
def build_cuda(build):
    def compile_(source, *flags):
        flags = flags or ("-g", "-G")
        return build(source.stem + "".join(map(os.path.basename, flags)), "nvcc", "-arch=native", "-w", *flags, source)

    return compile_


@pytest.fixture
def mpi(build, request):
    """MPICH, unless the test names another."""
    name = getattr(request, "param", "mpich")
    where, opencl = prefix(toolchains.TOOLCHAINS[name]), prefix(toolchains.OPENCL)
    flags = [
        f"-I{where}/include",
        f"-L{where}/lib",
        f"-Wl,-rpath,{where}/lib",
        f"-I{opencl}/include",
        f"-L{opencl}/lib",
    ]
    return Mpi(name, where, build(f"solve-{name}", "cc", "-g", SOLVE, *flags, "-lmpi", "-lOpenCL"))


@pytest.fixture
def core(tmp_path):
    """Unpacks one of the recorded GPU core files."""

    def unpack(name):
        path = tmp_path / f"{name}.cudacore"
        path.write_bytes(lzma.decompress((ROOT / "tests" / "cores" / f"{name}.cudacore.xz").read_bytes()))
        return path

    return unpack
