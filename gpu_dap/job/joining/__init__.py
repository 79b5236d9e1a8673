"""Ranks on other hosts: `gpu-dap join` runs their debuggers, and connects back to the session."""
