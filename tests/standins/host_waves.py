"""The real gdb, with each thread that is named `wave` shown as a wave of one lane. So the host's code is real.

Usage: host_waves.py rocm|intel GDB [OPTION ...]
"""

import re
import struct
import subprocess
import sys
import threading

vendor, *command = sys.argv[1:]
IMPLICIT = struct.pack("<4B3I7Q", 112, 0, 1, 8, *[1] * 6, *[0] * 4)
# By the command's pattern, its result.
ANSWERS = {
    "-info-gdb-mi-command (?:lane-info|thread-execution-mask)": 'done,command={exists="true"}',
    "-thread-select$": 'error,msg="-thread-select: USAGE: [-l lanenum] threadnum."',
    r"-lane-info --thread (\d+)": r'done,lanes=[{id="0",state="A",target-id="AMDGPU Lane 1:2:\1:1/0 (0,0,0)[0,0,0]"}]',
    r"-dispatch-info --thread (\d+)": r'done,dispatches=[{target-id="Dispatch 1:2:\1",grid="[1]",workgroup="[1]"}]',
    r"-data-evaluate-expression .*\$_workitem_\w+_size": 'done,value="{1, 1, 1}"',
    r"-data-read-memory-bytes --thread \d+ (0x\w+) 72": r'done,memory=[{begin="\1",contents="' + IMPLICIT.hex() + '"}]',
}
WAVE = {
    "rocm": r'id="\1",target-id="AMDGPU Wave 1:2:\1:1 (0,0,0)/0"',
    "intel": r'id="\1",execution-mask="0x1",simd-width="8",thread-workgroup="0,0,0",local-ids=["0,0,0"],'
    r'kernel-instance-id="0x\1"',
}[vendor]
gdb = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
owed = {}


def pass_commands():
    for line in sys.stdin:
        token, text = re.fullmatch(r"(\d+)(.*)\n", line).groups()
        for pattern, answer in ANSWERS.items():
            if found := re.match(pattern, text):
                # Something harmless keeps its place among the answers.
                owed[token], text = found.expand(answer), "-list-features"
        gdb.stdin.write(token + re.sub(r" (?:--lane 0|-l 0|--stopped|--lid)\b", "", text) + "\n")
    gdb.stdin.close()


threading.Thread(target=pass_commands, daemon=True).start()
for line in gdb.stdout:
    token = line.partition("^")[0]
    shown = re.sub(r'id="(\d+)",target-id="[^"]*",name="wave"', WAVE, line)
    print(f"{token}^{owed.pop(token)}\n" if token in owed else shown, end="", flush=True)
