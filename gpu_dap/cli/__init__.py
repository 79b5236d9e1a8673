"""The `gpu-dap` command."""
