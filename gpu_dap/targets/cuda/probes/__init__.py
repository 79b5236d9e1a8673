"""Conditions, hit counts, log messages and data breakpoints that run inside CUDA kernels.

Loaded code can't be changed. So a module is rebuilt before it loads, with a guard at each line and after each store.
A guard that is armed calls an interpreter, which runs a program from the module's table. The table can be written.
"""
