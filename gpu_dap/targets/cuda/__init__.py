"""CUDA kernels under cuda-gdb, live and from GPU core files."""
