"""The checks on CUDA. Each module is rebuilt with calls of checking routines, and a lane that finds a bug traps."""
