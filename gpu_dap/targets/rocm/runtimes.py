"""The functions of HIP and OpenCL that are told of a kernel, and those that launch one."""

from __future__ import annotations

from gpu_dap.targets.simd.entries import Naming
from gpu_dap.targets.simd.launchers import Given, Launcher, NameQuery, Runtime

# Their first argument is an object of the host's that has the kernel's symbol.
_BY_POINTER = (
    *(name + stream for name in ("hipLaunchKernel", "hipLaunchCooperativeKernel") for stream in ("", "_spt")),
    "hipExtLaunchKernel",
)
NAMINGS = (
    *(Naming(name, "$rdi", is_handle=True) for name in _BY_POINTER),
    Naming("hipModuleGetFunction", "$rdx"),
    Naming("clCreateKernel", "$rsi"),
)

_CL_KERNEL_FUNCTION_NAME = 0x1190
_OF_POINTER = NameQuery("hipKernelNameRefByPtr", (Given.HANDLE, 0))
_OF_FUNCTION = NameQuery("hipKernelNameRef", (Given.HANDLE,))
_OF_KERNEL = NameQuery("clGetKernelInfo", (Given.HANDLE, _CL_KERNEL_FUNCTION_NAME, Given.SIZE, Given.BUFFER, 0))
_HIP = (
    *(Launcher(name, _OF_POINTER) for name in (*_BY_POINTER, "hipLaunchByPtr")),
    Launcher("hipLaunchKernelExC", _OF_POINTER, 1),
    Launcher("hipModuleLaunchKernel", _OF_FUNCTION),
    Launcher("hipModuleLaunchCooperativeKernel", _OF_FUNCTION),
    Launcher("hipExtModuleLaunchKernel", _OF_FUNCTION),
    Launcher("hipHccModuleLaunchKernel", _OF_FUNCTION),
    Launcher("hipDrvLaunchKernelEx", _OF_FUNCTION, 1),
    Launcher("hipGraphLaunch"),
    Launcher("hipGraphLaunch_spt"),
    Launcher("hipExtLaunchMultiKernelMultiDevice"),
    Launcher("hipLaunchCooperativeKernelMultiDevice"),
    Launcher("hipModuleLaunchCooperativeKernelMultiDevice"),
)
_OPENCL = (Launcher("clEnqueueNDRangeKernel", _OF_KERNEL, 1), Launcher("clEnqueueTask", _OF_KERNEL, 1))
RUNTIMES = (Runtime("libamdhip64", _HIP), Runtime("libOpenCL", _OPENCL))
