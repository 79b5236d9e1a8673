"""Commands that the user gives the debugger itself. Those that run the program are carried out as plans."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial

import anyio

from gpu_dap.control import plans
from gpu_dap.control.controller import Plan
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.target import Target
from gpu_dap.expressions import lowering
from gpu_dap.expressions.parser import parse
from gpu_dap.job.binding import ProcessBreakpoints
from gpu_dap.mi.commands import as_typed, quote
from gpu_dap.mi.records import Record
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Place
from gpu_dap.model.run_state import State
from gpu_dap.model.stops import StepKind
from gpu_dap.values.reader import Call


def _spellings(*words: str) -> str:
    """A pattern for commands and their abbreviations: `cont.inue` may be cut anywhere from its dot."""
    heads = (word.partition(".") for word in words)
    return "|".join(head + tail[:length] for head, _, tail in heads for length in range(len(tail) + 1))


_STEPS = {
    StepKind.OVER: "n|next",
    StepKind.INTO: "s|step",
    StepKind.OUT: _spellings("fin.ish"),
    StepKind.OVER_INSTRUCTION: "ni|nexti",
    StepKind.INTO_INSTRUCTION: "si|stepi",
}
_CONTINUE = _spellings("c", "cont.inue", "fg", "-exec-continue")
_RUNS_TO_A_PLACE = _spellings("u", "unt.il", "adv.ance", "fin.ish", "-exec-until", "-exec-finish")
_RESUMES = "|".join(
    [*_STEPS.values(), _CONTINUE, _RUNS_TO_A_PLACE, _spellings("j", "ju.mp", "sig.nal"), r"-exec-[\w-]+"]
)
_RESTARTS = _spellings("r.un", "start", "starti", "-exec-run")
_PRINTS = _spellings("p", "print", "call", "output", "inspect", "-data-evaluate-expression")
_READS_MORE_LINES = r"(?:comm\w*|define|document|if|while|actions)\b.*|py|python|pi|python-interactive|gu\w*"


@dataclass(frozen=True)
class Typed:
    output: str = ""
    # Set if the process is to run, or is running already.
    plan: Plan | None = None
    # Where the command has left the selection, if it is still halted.
    selected: Place | None = None


def check_command(text: str) -> None:
    if re.fullmatch(_READS_MORE_LINES, text):
        raise UserError(
            "That command reads further lines, which the console can't give it. Put it in a file and use `source`."
        )
    if re.match(rf"(?:{_RESTARTS})(?![\w-])", text):
        raise UserError("The debugger can't start the program by itself. Use the editor's Restart, or its Run.")


class TypedCommands:
    def __init__(self, debuggee: Debuggee, target: Target, call: Call, breakpoints: ProcessBreakpoints) -> None:
        self._debuggee, self._target, self._call, self._breakpoints = debuggee, target, call, breakpoints

    async def run(self, text: str, place: Place | None) -> Typed:
        """`place` is None before the process has started."""
        text = text.strip()
        check_command(text)
        verb, rest = re.split(r"(?![\w-])", text, maxsplit=1)
        debuggee, snapshots = self._debuggee, self._target.snapshots
        can_run = place and not debuggee.program.core
        if place and can_run and (plan := await self._own_plan(verb, rest.strip(), place)):
            return Typed(plan=plan)
        depth = await snapshots.now.stacks.depth(place.thread) if place and re.fullmatch(_RUNS_TO_A_PLACE, verb) else 0
        if can_run:
            await self._target.execution.prepare()
        if place:
            await snapshots.now.places.select(place)
        if resumes := bool(re.fullmatch(_RESUMES, verb)):
            await snapshots.end()
        debuggee.inferior.before_resume()
        try:
            # Once the debugger has it, the process runs, and a plan must follow it even if the request is cancelled.
            with anyio.CancelScope(shield=resumes):
                result = await self._send(text, verb, rest)
        except UserError:
            await self._tidy_up()
            raise
        output = (result.console + result.warnings).rstrip("\n") or result.text
        if place and (result.name == "running" or debuggee.inferior.state.is_moving):
            return Typed(output, plans.follow(self._target, as_typed(text) if depth else None, place, depth))
        await self._tidy_up()
        is_there = place and debuggee.inferior.state is State.HALTED
        return Typed(output, selected=await snapshots.now.lanes.selected(place) if place and is_there else None)

    async def _own_plan(self, verb: str, argument: str, place: Place) -> Plan | None:
        """Ours keep to a lane, outlast hooks and logpoints, and run with the fast filters."""
        if re.fullmatch(_CONTINUE, verb) and not argument:
            return plans.run()
        kind = next((kind for kind, names in _STEPS.items() if re.fullmatch(f"{names}|{kind.value}", verb)), None)
        if not kind or not re.fullmatch(r"[1-9]\d{0,8}|", argument):
            return None
        # `finish` leaves the selected frame, and ours the innermost.
        if (
            kind is StepKind.OUT
            and place.level != (await self._target.snapshots.now.stacks.frames(place.thread))[0].level
        ):
            return None
        return plans.step(self._target, self._debuggee.notices, place.thread, kind, int(argument or 1))

    async def _send(self, text: str, verb: str, argument: str) -> Record:
        send = partial(self._debuggee.mi.send, as_typed(text))
        expression = re.sub(r"^\s*/\w+", "", argument).strip().strip('"' * verb.startswith("-"))
        is_halted = self._debuggee.inferior.state is State.HALTED and not self._debuggee.program.core
        is_call = is_halted and re.fullmatch(_PRINTS, verb) and "(" in expression and lowering.calls(parse(expression))
        return await (self._call(send) if is_call else send())

    async def _tidy_up(self) -> None:
        """It may have changed anything: breakpoints, memory, frames, or whether there is a process."""
        debuggee = self._debuggee
        if debuggee.inferior.state.is_final:
            return
        await self._target.snapshots.end()
        await debuggee.sites.reconcile()
        await debuggee.libraries.update()
        await self._breakpoints.drop_retired()
        is_live = debuggee.inferior.state is State.HALTED and not debuggee.program.core
        if is_live and not await self._target.snapshots.now.lanes.host_threads():
            debuggee.inferior.note_gone()
        elif is_live:
            await self._target.execution.prepare()

    async def complete(self, text: str) -> list[str]:
        matches: list[str] = (await self._debuggee.mi.pipeline([f"-complete {quote(text)}"]))[0].fields.get(
            "matches", []
        )
        return matches
