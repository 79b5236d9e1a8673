"""The DAP handlers, a module for each topic."""
