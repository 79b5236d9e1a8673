"""`gpu-dap inspect`: the first stop of a program or a core, for people and for CI."""

from __future__ import annotations

import argparse
import asyncio
import gc
import json
import os
import re
import signal
import sys
from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import replace

from gpu_dap.client import Client, RequestFailed, SessionEnded, Stopped
from gpu_dap.model.errors import UserError
from gpu_dap.model.stops import UNCHECKED
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.framing import Json

STOPPED, FAULTED, NO_STOP = 0, 1, 3
_LOCATION = re.compile(
    r"(?:(?P<path>[^@]*?[^:@]):(?P<line>\d{1,9})|(?P<function>[^\s@]+))(?:\s+(?:if\s+)?(?P<condition>.*))?",
    re.DOTALL,
)


def inspect(options: argparse.Namespace) -> int:
    options.program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not options.program and not options.core and options.pid is None:
        raise UserError("Give a program after `--`, a core file with --core, or --pid. See `gpu-dap inspect --help`.")
    if options.pid is not None and (options.program or options.core):
        raise UserError("--pid attaches to what is running, so it takes no program and no core file.")
    if options.core and (options.breaks or options.traces):
        raise UserError("A core file doesn't run, so --break and --trace don't apply to it.")
    if options.save is not None and not options.traces:
        raise UserError("--save takes the rows of a trace. Add --trace LOCATION, and --print for each value.")
    if options.traces and options.save is None:
        # The rows are kept to the end and have no cycles, and the collector would go through them over and over.
        gc.disable()
    try:
        status, report = asyncio.run(_Inspection(options).run())
    except (RequestFailed, SessionEnded) as error:
        raise UserError(str(error)) from None
    # The session is over, so a reader such as `head` may end us as it does any other command.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if options.json:
        print(_as_json(report))
    else:
        from gpu_dap.cli.report import print_report

        print_report(report)
    return status


def _as_json(report: Json) -> str:
    """A trace has a line for each row: indenting them would take longer than the run."""
    if not report.get("trace"):
        return json.dumps(report, indent=2)
    rest = json.dumps({key: value for key, value in report.items() if key != "trace"}, indent=2)
    rows = ",\n    ".join(map(json.dumps, report["trace"]))
    return rest.removesuffix("\n}") + f',\n  "trace": [\n    {rows}\n  ]\n}}'


class _Inspection:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._rows: list[Json] = []
        # Whether some process has run without its debugger.
        self._has_gap = False

    def _on_message(self, message: Json) -> None:
        if message.get("event") != "output":
            return
        self._has_gap |= message["body"].get("category") == "important"
        if "data" in message["body"] and self._options.save is None:
            self._rows.append(message["body"]["data"])
        else:
            # Standard output is for the report alone.
            print(message["body"]["output"], end="", file=sys.stderr, flush=True)

    async def run(self) -> tuple[int, Json]:
        options = self._options
        # The server's own standard input is DAP, so the program gets ours by another descriptor.
        stdin = os.dup(0) if sys.stdin else os.open(os.devnull, os.O_RDONLY)
        async with Client.start(on_message=self._on_message, pass_fds=[stdin]) as client:
            program, *arguments = options.program or [None]
            await client.launch(
                program=program,
                args=arguments,
                stdin=f"/dev/fd/{stdin}",
                coreDumpPath=options.core,
                processId=options.pid,
                debuggerPath=options.debugger,
                check=options.checks,
            )
            await self._set_breakpoints(client)
            await client.request("setExceptionBreakpoints", filters=["device"])
            if options.save is not None:
                await client.request("gpu/saveTrace", path=os.path.abspath(options.save), expressions=options.prints)
            status, report = await self._first_stop(client)
            if options.save is not None:
                report["saved"] = await client.request("gpu/endTrace")
        if report.get("fault", {}).get("typeName") == UNCHECKED or (options.checks and report["reason"] == "pause"):
            raise UserError(report["description"])
        if options.checks and self._has_gap and status != FAULTED:
            raise UserError("Not all of the program was checked, for the reason above.")
        has_rows = self._rows or report.get("saved", {}).get("rows")
        is_clean = report.get("exitCode") == 0 and not options.breaks and not options.traces
        if report["reason"] == "exited" and (has_rows or is_clean):
            status = STOPPED
        empty: Json = {"lane": None, "frames": [], "launchedFrom": [], "values": {}, "across": {}}
        report = {"reason": "", "description": ""} | empty | report
        if options.traces and options.save is None:
            report["trace"] = sorted(self._rows, key=_row_order)
        return status, report

    async def _set_breakpoints(self, client: Client) -> None:
        message = " ".join(f"{{{expression}}}" for expression in self._options.prints) or "reached"
        files: dict[str, list[Json]] = defaultdict(list)
        functions = []
        for text, log in [
            *((text, None) for text in self._options.breaks),
            *((text, message) for text in self._options.traces),
        ]:
            if not (parts := _LOCATION.fullmatch(text.strip())):
                raise UserError(f"`{text}` names no location. Write FILE:LINE or a function, and then any condition.")
            entry = present({"condition": parts["condition"], "logMessage": log})
            if parts["function"]:
                functions.append(entry | {"name": parts["function"]})
            else:
                # A bare name that isn't here matches any file of that name.
                path = (
                    os.path.abspath(parts["path"])
                    if "/" in parts["path"] and os.path.exists(parts["path"])
                    else parts["path"]
                )
                files[path].append(entry | {"line": int(parts["line"])})
        made = (await client.request("setFunctionBreakpoints", breakpoints=functions))["breakpoints"]
        for path, entries in files.items():
            made += await client.set_breakpoints(path, *entries)
        for breakpoint in made:
            if breakpoint.get("reason") == "failed":
                raise UserError(breakpoint["message"])

    async def _run(self, client: Client) -> Stopped:
        stop, options = await client.run(), self._options
        return await stop.resume() if options.pid and (options.breaks or options.traces) else stop

    async def _first_stop(self, client: Client) -> tuple[int, Json]:
        try:
            stop = await asyncio.wait_for(self._run(client), self._options.timeout)
        except SessionEnded:
            if client.exit_code is None:
                raise
            ended = {
                "reason": "exited",
                "description": f"The program exited with code {client.exit_code}",
                "exitCode": client.exit_code,
            }
            return NO_STOP, ended
        except TimeoutError:
            late = {"reason": "timeout", "description": f"No stop within {self._options.timeout:g} s"}
            if not self._options.where and self._options.save is None:
                return NO_STOP, late
            # A halt also brings in the rows that probes still hold.
            await client.request("pause", threadId=1)
            stop = await client.stopped()
            return NO_STOP, (await self._report(client, stop) if self._options.where else {}) | late
        if self._options.focus:
            await stop.console(f"/focus {self._options.focus}")
            stop = replace(await client.stopped(), reason=stop.reason, description=stop.description)
        return FAULTED if stop.reason == "exception" else STOPPED, await self._report(client, stop)

    async def _report(self, client: Client, stop: Stopped) -> Json:
        options, lane = self._options, await stop.lane()
        report: Json = {
            "reason": stop.reason,
            "description": stop.description,
            "lane": lane,
            "process": await client.request("gpu/process", threadId=stop.thread_id),
            "thread": next(name for name, number in (await client.threads()).items() if number == stop.thread_id),
            "frames": list(map(_place, stop.frames)),
            "launchedFrom": list(map(_place, stop.launched_from)),
            "values": {text: await _or_error(stop.value(text)) for text in options.prints}
            if options.prints
            else await stop.locals(),
            "across": {text: await _or_error(_across(stop, text, options.json)) for text in options.across},
        }
        if stop.launch_label and not stop.launched_from:
            report["launchUnknown"] = stop.launch_label.partition(": ")[2]
        if options.arrays:
            report["arrays"] = {text: await _or_error(stop.array(text)) for text in options.arrays}
        if options.where:
            report["where"] = await client.request("gpu/where")
        if stop.reason == "exception":
            report["fault"] = (await client.request("exceptionInfo", threadId=stop.thread_id))["details"]
        return report


def _place(frame: Json) -> Json:
    source = frame.get("source", {})
    return {"function": frame["name"], "file": source.get("path") or source.get("name"), "line": frame["line"]}


def _row_order(row: Json) -> tuple[int, list[int]]:
    return row.get("process", {}).get("rank", 0), (row.get("lane", {}).get("global") or [])[::-1]


async def _across(stop: Stopped, text: str, as_json: bool) -> object:
    in_job = re.fullmatch(r"job\s+(?=[\w(!~])(.*)", text, re.DOTALL)
    if as_json:
        return await (stop.across(in_job[1], "job") if in_job else stop.across(text))
    if in_job:
        return await stop.console(f"/across {text}")
    # `group *p` would be read as a product; and in brackets, `p,3` as 3.
    return await stop.console(f"/across group {text}" if re.match(r"[\w(]", text) else f"/across group ({text})")


async def _or_error(answer: Awaitable[object]) -> object:
    try:
        return await answer
    except RequestFailed as error:
        return f"<{error}>"
