"""What ROCgdb and Intel's GDB have in common: a debugger thread is a wave, whose lanes move together."""
