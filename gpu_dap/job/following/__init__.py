"""Finds the processes of a job that need a debugger, as they start."""
