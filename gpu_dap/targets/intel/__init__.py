"""Intel GPUs, through the Intel Distribution for GDB."""
