"""A headless client for tests and scripts. It starts the real server and speaks DAP to it."""

from gpu_dap.client.client import Client, Stopped
from gpu_dap.client.transport import RequestFailed, SessionEnded

__all__ = ["Client", "RequestFailed", "SessionEnded", "Stopped"]
