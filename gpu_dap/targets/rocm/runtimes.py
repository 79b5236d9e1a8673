"""The functions of HIP and OpenCL that are told of a kernel, and those that launch one."""

from __future__ import annotations

from gpu_dap.targets.host.origins.routines import ARGUMENTS
from gpu_dap.targets.simd.entries import Naming
from gpu_dap.targets.simd.launchers import Given, Launcher, NameQuery, Runtime

_CL_KERNEL_FUNCTION_NAME = 0x1190
_OF_POINTER = NameQuery("hipKernelNameRefByPtr", (Given.HANDLE, 0))
_OF_FUNCTION = NameQuery("hipKernelNameRef", (Given.HANDLE,))
_OF_KERNEL = NameQuery("clGetKernelInfo", (Given.HANDLE, _CL_KERNEL_FUNCTION_NAME, Given.SIZE, Given.BUFFER, 0))
# Their handle is an object of the host's that has the kernel's symbol.
_BY_POINTER = (
    *(
        Launcher(name + stream, _OF_POINTER)
        for name in ("hipLaunchKernel", "hipLaunchCooperativeKernel")
        for stream in ("", "_spt")
    ),
    Launcher("hipExtLaunchKernel", _OF_POINTER),
    Launcher("hipLaunchByPtr", _OF_POINTER),
    Launcher("hipLaunchKernelExC", _OF_POINTER, 1),
)
_HIP = (
    *_BY_POINTER,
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
NAMINGS = (
    *(Naming(each.function, f"${ARGUMENTS[each.argument]}", is_handle=True) for each in _BY_POINTER),
    # The handle is the third field of `hipKernelNodeParams`.
    Naming("hipGraphAddKernelNode", "*(long*)($r8+24)", is_handle=True),
    Naming("hipModuleGetFunction", "$rdx"),
    Naming("clCreateKernel", "$rsi"),
)
