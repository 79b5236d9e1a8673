"""Stops on a work-item through dap-python, and prints what it saw. Usage: PYTHON HOST KERNEL_FILE"""

import json
import subprocess
import sys

from dap.client import DAPClient

python, host, kernel = sys.argv[1:]
client = DAPClient(adapterID="gpu-dap")
server = subprocess.Popen([python, "-m", "gpu_dap"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def until(name):
    """The body of the next event, or of the next response to a command, of that name."""
    server.stdin.write(client.send())
    server.stdin.flush()
    while True:
        header = server.stdout.readline() + server.stdout.readline()
        for message in client.recv(header + server.stdout.read(int(header.split(b":")[1]))):
            if message.event == name:
                return message.body
            if message.event == "response" and message.body["command"] == name:
                return message.body["body"]


until("initialized")
client.launch(host, args=[kernel, "blur", "32x16"])
client.set_breakpoints({"path": kernel}, [{"line": 13, "condition": "@global(19,13)"}])
client.configuration_done()
thread = until("stopped")["threadId"]
client.threads()
name = until("threads")["threads"][0]["name"]
client.stack_trace(thread)
client.evaluate("cell", until("stackTrace")["stackFrames"][0]["id"])
cell = until("evaluate")["result"]
client.continue_execution(thread)
print(json.dumps([name, cell, until("exited")["exitCode"]]))
server.stdin.close()
sys.exit(server.wait())
