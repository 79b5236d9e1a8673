"""Stands between the adapter and cuda-gdb to record what it says, or takes its place to say it again.

Usage: transcript.py record|replay FILE PROGRAM [cuda-gdb's arguments]

The adapter doesn't wait long for a debugger to leave, so FILE is written plain. It is read compressed.

A transcript is a list of stages, each ended by a command that resumes the program. Within a stage a
command is looked up by its text and the selection, so a replay doesn't depend on their order. One that
wasn't recorded ends the replay, unless it is a setting or comes before the program starts.
"""

import json
import lzma
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

SELECTING = ("-cuda-focus-switch", "-thread-select", "-stack-select-frame")
RESUMING = re.compile(r'-exec-(?!interrupt)|-target-detach|-interpreter-exec console "(continue|next)"')
SET_UP = re.compile(
    r'-gdb-(set|show)|-break-(enable|disable)|-list-features|-interpreter-exec console "(set|handle|sharedlibrary) '
)
UNNEEDED = re.compile(r"\(gdb\)|=thread-(created|exited)|=cmd-param|exec:")
MODULE = re.compile(r"/[\w/.-]*/cuda-dbg/[\w/.-]+")
# What we put into the program holds paths, and code from this machine's ptxas. So its bytes and its places vary.
VARYING = re.compile(r"(-data-write-memory-bytes|restore |mmap\)|\$rsi=|\$rdx=|exec-wrapper|tty-set).*")
DUMP = re.compile(r"dump binary \w+ (\S+)|--cuda-core-file ([^\s\"]+)")


class Names:
    """What differs from run to run, and the placeholders that a transcript has for it."""

    def __init__(self, program):
        # The debugger's own TMPDIR is the attached program's.
        adapters = Path(psutil.Process().parent().environ()["TMPDIR"])
        self.real = {
            "{scratch}": str(max(adapters.glob("gpu-dap-*/*"), key=lambda folder: folder.stat().st_ctime)),
            "{program}": program,
            "{root}": str(Path(__file__).parents[2]),
            "{python}": sys.prefix,
        }

    def hide(self, text):
        for placeholder, real in self.real.items():
            text = text.replace(real, placeholder)
        return re.sub(r'(?<=["\s])v\d+\b', "{object}", text)

    def show(self, text, command):
        named = re.search(r'(?<=["\s])v\d+\b', command)
        for placeholder, real in (self.real | {"{object}": named[0] if named else "v0"}).items():
            text = text.replace(placeholder, real)
        return text


class Keys:
    def __init__(self, names):
        self.names, self.selection = names, ["", ""]

    def of(self, command):
        text = VARYING.sub(r"\1", command)
        text = re.sub(r"gpu_dap_\d+", "gpu_dap", self.names.hide(text))
        if command.startswith(SELECTING):
            self.selection = [self.selection[0], text] if "frame" in command else [text, ""]
        is_general = command.startswith(("-cuda-info", "-break-", "-gdb-", "-exec-continue", *SELECTING[:2]))
        return text if is_general or "--thread" in command else f"{' '.join(self.selection)} {text}"


def record(path, names, arguments):
    debugger = subprocess.Popen(
        [os.environ["REAL_CUDA_GDB"], *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    sent, keys = {}, Keys(names)
    stages = [{"answers": {}, "halt": []}]

    def forward():
        for line in sys.stdin:
            token, command = re.fullmatch(r"(\d+)(.*)\n", line).groups()
            sent[token] = keys.of(command), command
            debugger.stdin.write(line)
            debugger.stdin.flush()
        debugger.stdin.close()

    threading.Thread(target=forward, daemon=True).start()
    lines = []
    for line in debugger.stdout:
        result = re.match(r"(\d+)(\^.*)", line)
        if not UNNEEDED.match(line):
            lines.append(names.hide(result[2] if result else line.rstrip("\n")))
        if result:
            key, command = sent[result[1]]
            dump, module = DUMP.search(command), MODULE.search("".join(lines))
            content = Path(dump[1]).read_bytes().hex() if dump and dump[1] and result[2] == "^done" else ""
            if module and "info symbol" in command:
                content = Path(module[0]).read_bytes().hex()
            lines = [MODULE.sub("{scratch}/module", text) for text in lines]
            stages[-1]["answers"].setdefault(key, []).append({"lines": lines, "file": content})
            lines = []
            if RESUMING.match(command) and not result[2].startswith("^error"):
                stages.append({"answers": {}, "halt": []})
            if command == "-gdb-exit":
                Path(path).write_text(json.dumps(stages, indent=0))
        elif line.startswith("*stopped") and not stages[-1]["halt"]:
            stages[-1]["halt"], lines = [MODULE.sub("{scratch}/module", text) for text in lines], []
        print(line, end="", flush=True)


def replay(path, names, arguments):
    stages, keys = json.loads(lzma.decompress(Path(path).read_bytes())), Keys(names)
    # The adapter signals the program, so there has to be one.
    attached = int(arguments[arguments.index("-p") + 1]) if "-p" in arguments else None
    child = None if attached else subprocess.Popen(["sleep", "600"], start_new_session=True)
    pid = attached or child.pid

    def say(lines, command="", token=""):
        for line in lines:
            text = re.sub(r'pid="\d+"', f'pid="{pid}"', names.show(line, command))
            print(token * line.startswith("^") + text, flush=True)

    def halt(lines):
        if lines and 'signal-name="SIGSTOP"' in lines[-1]:
            while ") T " not in Path(f"/proc/{pid}/stat").read_text():
                time.sleep(0.01)
            os.kill(pid, signal.SIGCONT)
        say(lines)

    stage = first = stages.pop(0)
    halt(stage["halt"])
    for line in sys.stdin:
        token, command = re.fullmatch(r"(\d+)(.*)\n", line).groups()
        if command == "-gdb-exit":
            break
        answers = stage["answers"].get(keys.of(command))
        if not answers and (SET_UP.match(command) or (stage is first and not RESUMING.match(command))):
            made = f',bkpt={{number="9{token}",addr="<PENDING>"}}' * command.startswith("-break-insert")
            print(f"{token}^done{made}", flush=True)
            continue
        if not answers:
            print(f"Not in the transcript; run `make record-cuda`: {command}", file=sys.stderr)
            break
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if dump := DUMP.search(command):
            Path(dump[1] or dump[2]).write_bytes(bytes.fromhex(answer["file"]))
        elif answer["file"]:
            Path(names.real["{scratch}"], "module").write_bytes(bytes.fromhex(answer["file"]))
        say(answer["lines"], command, token)
        if RESUMING.match(command) and not answer["lines"][-1].startswith("^error"):
            stage = stages.pop(0)
            threading.Thread(target=halt, args=[stage["halt"]], daemon=True).start()
    if child:
        child.kill()


if __name__ == "__main__":
    mode, file, program, *rest = sys.argv[1:]
    {"record": record, "replay": replay}[mode](file, Names(program), rest)
