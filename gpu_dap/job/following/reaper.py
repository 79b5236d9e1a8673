"""Ends a job's processes if the adapter is killed: a debugger that has attached to one would let it run on.

It reads their ids from its standard input until that is closed. It runs without gpu-dap on its path.
"""

import contextlib
import os
import select
import signal
import sys


def main() -> None:
    # Unlike an id, a descriptor never comes to mean another process.
    processes = select.poll()
    descriptors: set[int] = set()
    for line in sys.stdin:
        for ended, _ in processes.poll(0):
            processes.unregister(ended)
            descriptors.remove(ended)
            os.close(ended)
        with contextlib.suppress(OSError):
            descriptors.add(descriptor := os.pidfd_open(int(line)))
            processes.register(descriptor)
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            signal.pidfd_send_signal(descriptor, signal.SIGKILL)


if __name__ == "__main__":
    main()
