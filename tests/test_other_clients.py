"""The server, checked by a client that isn't ours."""

import subprocess
import sys

import dap
from dap.events import ExitedEvent, StoppedEvent

from tests.support import BLUR


def test_dap_python_stops_on_a_work_item(opencl_host):
    client = dap.Client("gpu-dap")
    with subprocess.Popen([sys.executable, "-m", "gpu_dap"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def until(wanted):
            server.stdin.write(client.send())
            server.stdin.flush()
            while True:
                header = server.stdout.readline() + server.stdout.readline()
                for message in client.receive(header + server.stdout.read(int(header.split(b":")[1]))):
                    if wanted(message):
                        return message

        client.send_request("launch", {"program": str(opencl_host), "args": [str(BLUR), "blur", "32x16"]})
        client.set_breakpoints({"path": str(BLUR)}, [{"line": 13, "condition": "@global(19,13)"}])
        client.configuration_done()
        thread = until(lambda message: isinstance(message, StoppedEvent)).threadId
        client.threads()
        assert until(lambda message: hasattr(message, "threads")).threads[0].name == "blur item (19,13,0)"
        client.stack_trace(thread)
        frame = until(lambda message: hasattr(message, "stackFrames")).stackFrames[0]
        client.evaluate("cell", frame.id)
        assert until(lambda message: hasattr(message, "result")).result == "435"
        client.continue_(thread)
        assert until(lambda message: isinstance(message, ExitedEvent)).exitCode == 0
        server.stdin.close()
    assert server.returncode == 0
