"""OpenCL and SYCL kernels on Intel's CPU runtime, and plain host programs, under gdb."""
