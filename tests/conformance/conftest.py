"""Runs each test on every target. With `--hardware`, on that vendor's real GPU and debugger alone."""

import shutil

import pytest

from tests.conformance import platforms
from tests.standins import install
from tests.standins.programs import HIP_LANES, SYCL_LANES
from tests.support import LANES

_COMPILERS = {"rocm": ("hipcc", HIP_LANES), "intel": ("icpx", "-fsycl", SYCL_LANES)}


def pytest_addoption(parser):
    parser.addoption("--hardware", choices=["cuda", *_COMPILERS], help="run the conformance suite on a real GPU")


def pytest_generate_tests(metafunc):
    if hardware := metafunc.config.getoption("--hardware", None):
        live, cores = [hardware], []
    else:
        live = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu), "rocm-stand-in", "intel-stand-in"]
        cores = ["cuda-core"]
    for name, choices in (("platform", live), ("readable", live + cores)):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, choices, indirect=True)


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    amd, intel = tmp_path_factory.mktemp("amd"), tmp_path_factory.mktemp("intel")
    return {
        "rocm": platforms.rocm(install.program(amd, "lanes", "hip"), debuggerPath=install.debugger(amd, "rocgdb")),
        "intel": platforms.intel(
            install.program(intel, "lanes", "sycl"), debuggerPath=install.debugger(intel, "gdb-oneapi")
        ),
    }


def _platform(request):
    name, fixture = request.param, request.getfixturevalue
    if name.endswith("-stand-in"):
        return fixture("stand_ins")[name.removesuffix("-stand-in")]
    if name == "cpu":
        return platforms.cpu(fixture("opencl_host"))
    if name == "cuda":
        return platforms.cuda(fixture("build_cuda")(LANES))
    if name == "cuda-core":
        return platforms.cuda_core(fixture("core")("diverge"))
    compiler, *arguments = _COMPILERS[name]
    assert shutil.which(compiler), f"{compiler} is not on PATH"
    return getattr(platforms, name)(fixture("build")(f"lanes-{name}", compiler, "-g", "-O0", *arguments))


@pytest.fixture
def platform(request):
    """A target that runs programs."""
    return _platform(request)


@pytest.fixture
def readable(request):
    """One of those, or a core file."""
    return _platform(request)
