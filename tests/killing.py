"""Kills a process at a chosen moment, and keeps it in the state between life and zombie.

As a script, it passes commands on to gdb, and kills the process that gdb has attached to just before one of them:
    killing.py AFTER BEFORE PIPE GDB [OPTION ...]
That command is the first to contain BEFORE since one contained AFTER.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time


def kill(pid, pipe, number=signal.SIGKILL):
    """If it has the named pipe open, it takes a second to die: a `splice` holds the lock that closing needs."""
    reading, writing = socket.socketpair()

    def hold():
        with reading, open(pipe, "r+b", 0) as file:
            os.splice(reading.fileno(), file.fileno(), 1)

    threading.Thread(target=hold).start()
    time.sleep(0.1)
    os.kill(pid, number)
    time.sleep(0.1)
    threading.Timer(1, writing.close).start()


def relay(after, before, pipe, *command):
    awaited, pid = ["-target-attach", after, before], None
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as gdb:
        for line in sys.stdin:
            while awaited and awaited[0] in line:
                pid = pid or int(re.search(r"attach (\d+)", line)[1])
                del awaited[0]
                if not awaited:
                    kill(pid, pipe)
            gdb.stdin.write(line.encode())
            if "-gdb-exit" in line:
                return


if __name__ == "__main__":
    relay(*sys.argv[1:])
