"""Stand-ins for ROCgdb and Intel's GDB: processes that speak MI, and run a model of a GPU behind it."""
