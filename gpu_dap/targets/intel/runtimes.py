"""The functions of Level Zero that are told of a kernel, and those that launch one."""

from __future__ import annotations

from gpu_dap.targets.simd.entries import Naming
from gpu_dap.targets.simd.launchers import Given, Launcher, NameQuery, Runtime

# The name is the last field of `ze_kernel_desc_t`.
NAMINGS = (Naming("zeKernelCreate", "*(long*)($rsi+24)"),)

_OF_KERNEL = NameQuery("zeKernelGetName", (Given.HANDLE, Given.SIZE_POINTER, Given.BUFFER))
_OF_ONE = ("Kernel", "CooperativeKernel", "KernelIndirect", "KernelWithArguments", "KernelWithParameters")
_LAUNCHERS = (
    *(Launcher(f"zeCommandListAppendLaunch{kind}", _OF_KERNEL, 1) for kind in _OF_ONE),
    Launcher("zeCommandListAppendLaunchMultipleKernelsIndirect"),
)
# SYCL's adapter has its own copy of the loader's functions, which may go straight to the driver.
RUNTIMES = (Runtime("libze_loader", _LAUNCHERS), Runtime("libur_adapter_level_zero", _LAUNCHERS))
