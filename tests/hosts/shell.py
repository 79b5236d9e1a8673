"""A remote shell for the tests' hosts, as ssh is for a cluster's: what it runs inherits nothing from its caller.

shell.py serve SOCKET, on a host; shell.py FOLDER HOST COMMAND..., for a launcher.
"""

import os
import socket
import subprocess
import sys
import threading


def run(connection):
    with connection:
        command, streams, *_ = socket.recv_fds(connection, 1 << 16, 3)
        process = subprocess.Popen(["sh", "-c", command], stdin=streams[0], stdout=streams[1], stderr=streams[2])
        for each in streams:
            os.close(each)
        connection.sendall(b"%d" % process.wait())


with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as end:
    if sys.argv[1] == "serve":
        end.bind(sys.argv[2])
        end.listen()
        print("ready", flush=True)
        while True:
            threading.Thread(target=run, args=[end.accept()[0]]).start()
    host, *words = [word for word in sys.argv[2:] if word != "-x"]
    end.connect(os.path.join(sys.argv[1], host))
    socket.send_fds(end, [" ".join(words).encode()], [0, 1, 2])
    sys.exit(int(end.recv(16) or 255))
