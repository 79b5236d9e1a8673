"""Finds Intel's CPU runtime, and gives the environment in which a program uses it."""

from __future__ import annotations

import os
import zlib
from pathlib import Path

from gpu_dap.control.program import Program
from gpu_dap.model.config import Config
from gpu_dap.targets import toolchains
from gpu_dap.targets.toolchains import Toolchain

# The runtime needs a newer libstdc++ than a program may load first, and the program may have no loader.
RUNTIME = "libintelocl"
# The toolchain's other libraries must not hide the system's.
_LENT_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libOpenCL.so.1")
# These libraries would load binaries that have no debug information, and have each of ours built a second time.
_NO_CACHES = {"PYOPENCL_NO_CACHE": "1", "OPENCV_OPENCL_CACHE_ENABLE": "0", "SYCL_CACHE_PERSISTENT": "0"}
SETUP = "Run `gpu-dap setup opencl` (or `sycl`)"
_SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")


def uses_sycl(program: Program) -> bool:
    return program.links("libsycl")


def uses_opencl(program: Program) -> bool:
    return program.links("libOpenCL") or "pyopencl" in program.modules


def is_needed(program: Program) -> bool:
    return uses_opencl(program) or uses_sycl(program)


def toolchain(program: Program | None) -> Toolchain | None:
    order = [toolchains.OPENCL, toolchains.SYCL]
    if program and uses_sycl(program):
        order.reverse()
    return next((candidate for candidate in order if candidate.installed), None)


def system_runtime() -> Path | None:
    return next((icd for icd in sorted(_SYSTEM_VENDORS.glob("*.icd")) if "libintelocl" in icd.read_text()), None)


def environment(config: Config, program: Program, scratch: Path) -> dict[str, str]:
    variables = _NO_CACHES | {"ONEAPI_DEVICE_SELECTOR": "opencl:cpu"}
    if ours := toolchain(program):
        variables["OCL_ICD_VENDORS"] = str(ours.prefix / "etc/OpenCL/vendors/intel-ocl-cpu.icd")
    elif icd := system_runtime():
        variables["OCL_ICD_VENDORS"] = str(icd)
    variables = {name: value for name, value in variables.items() if name not in program.env}
    vendors = (
        program.env.get("OCL_ICD_VENDORS") or variables.get("OCL_ICD_VENDORS") or os.environ.get("OCL_ICD_VENDORS")
    )
    # A conda prefix, ours or the user's, keeps its libraries at a fixed place from the vendor file.
    prefix = next((parent for parent in Path(vendors or "/").parents if (parent / "lib/intel-ocl-cpu").is_dir()), None)
    if prefix and (uses_opencl(program) or program.is_python):
        lent = scratch / f"lib-{zlib.crc32(bytes(prefix)):08x}"
        if not lent.exists():
            lent.mkdir()
            for name in _LENT_LIBRARIES:
                (lent / name).symlink_to(prefix / "lib" / name)
        if str(lent) not in (folders := program.variable("LD_LIBRARY_PATH") or ""):
            variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [folders, str(lent)]))
    return variables
