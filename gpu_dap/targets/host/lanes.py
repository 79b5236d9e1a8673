"""The host's threads."""

from __future__ import annotations

from gpu_dap.mi.debugger import Debugger
from gpu_dap.model.lanes import HostThread, Place


async def list_host_threads(mi: Debugger) -> list[HostThread]:
    """It works while the process runs, too."""
    threads = (await mi.send("-thread-info"))["threads"]
    return [HostThread(int(row["id"]), row.get("name", "")) for row in threads]


async def selected_host_place(mi: Debugger) -> Place:
    threads, frame = await mi.pipeline(["-thread-list-ids", "-stack-info-frame"])
    return Place(HostThread(int(threads["current-thread-id"])), int(frame["frame"]["level"]))
