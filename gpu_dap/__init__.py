"""A Debug Adapter Protocol server for GPU kernels."""

__version__ = "0.1.0"
