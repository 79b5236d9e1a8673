"""What `gpu-dap setup` installs, and where."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

_OPENCL = ("intel-opencl-rt 2025.3.*", "gdb >=16", "opencl-headers", "ocl-icd")


def cache_folder() -> Path:
    if chosen := os.environ.get("GPU_DAP_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpu-dap"


@dataclass(frozen=True)
class Toolchain:
    name: str
    purpose: str
    packages: tuple[str, ...]
    # A shell command that builds a program with it, in which {0} stands for its folder.
    compiling: str = ""
    # The same to start one, where that takes a launcher.
    starting: str = ""

    @property
    def prefix(self) -> Path:
        return cache_folder() / self.name

    @property
    def stamp(self) -> Path:
        """Written last, so that an install that was cut short doesn't count."""
        return self.prefix / "gpu-dap-packages.txt"

    @property
    def installed(self) -> bool:
        return self.stamp.exists()

    def tool(self, name: str) -> str | None:
        path = self.prefix / "bin" / name
        return str(path) if self.installed and path.exists() else None


OPENCL = Toolchain(
    "opencl", "OpenCL kernels on the CPU", _OPENCL, "cc -g app.c -o app -I{0}/include -L{0}/lib -lOpenCL"
)
SYCL = Toolchain(
    "sycl",
    "SYCL kernels on the CPU",
    (*_OPENCL, "dpcpp_linux-64 2025.3.2.*"),
    "ICPXCFG={0}/bin/x86_64-conda-linux-gnu-icpx.cfg {0}/bin/icpx -fsycl -g -O0 app.cpp -o app -Wl,-rpath,{0}/lib",
)
CUDA_CORE = Toolchain(
    "cuda-core", "GPU core files", ("cuda-gdb >=13.2", "cuda-nvdisasm", "cuda-cuobjdump", "cuda-nvcc-tools")
)
NVCC = Toolchain(
    "nvcc", "CUDA programs", ("cuda-nvcc-impl 13.0.*", "cuda-cccl"), "{0}/bin/nvcc -g -G -arch=native app.cu -o app"
)
_WITH_MPI = "cc -g app.c -o app -I{0}/include -L{0}/lib -Wl,-rpath,{0}/lib -lmpi", "{0}/bin/mpiexec -n 4 ./app"
OPEN_MPI = Toolchain("openmpi", "MPI jobs", ("openmpi >=5",), *_WITH_MPI)
MPICH = Toolchain("mpich", "MPI jobs", ("mpich >=4",), *_WITH_MPI)
TOOLCHAINS = {toolchain.name: toolchain for toolchain in (OPENCL, SYCL, CUDA_CORE, NVCC, OPEN_MPI, MPICH)}
