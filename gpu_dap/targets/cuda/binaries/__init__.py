"""The formats of CUDA's compiled code. No I/O."""
