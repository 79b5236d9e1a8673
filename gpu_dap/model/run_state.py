"""The run state of one debugged process, as one table of transitions."""

from __future__ import annotations

import enum
import functools

from gpu_dap.model.errors import UserError


class State(enum.Enum):
    UNSTARTED = "has not started"
    HALTED = "is halted"
    # The debugger has been told to resume it, and has yet to say that it runs.
    RESUMING = "is being resumed"
    RUNNING = "is running"
    # It runs a function for an expression, and the debugger answers nothing until that is over.
    CALLING = "is in a call"
    EXITED = "has ended"
    DETACHED = "has been let go"
    LOST = "has lost its debugger"

    @functools.cached_property
    def is_moving(self) -> bool:
        return self is State.RUNNING or self is State.RESUMING

    @functools.cached_property
    def is_final(self) -> bool:
        return not _TRANSITIONS[self]


class Event(enum.Enum):
    # What we do. In a state that has no row for it, it is refused.
    RESUME = enum.auto()
    CALL = enum.auto()
    # What the debugger reports. In a state that has no row for it, it changes nothing.
    RUNNING = enum.auto()
    STOPPED = enum.auto()
    REFUSED = enum.auto()
    RETURNED = enum.auto()
    EXITED = enum.auto()
    DETACHED = enum.auto()
    DEBUGGER_GONE = enum.auto()


_OURS = {Event.RESUME: "resumed", Event.CALL: "made to call a function"}
_ENDINGS = {Event.EXITED: State.EXITED, Event.DETACHED: State.DETACHED, Event.DEBUGGER_GONE: State.LOST}
_STILL = {Event.RESUME: State.RESUMING, Event.RUNNING: State.RUNNING, Event.STOPPED: State.HALTED}
_MOVING = {Event.RUNNING: State.RUNNING, Event.STOPPED: State.HALTED, Event.REFUSED: State.HALTED}
_TRANSITIONS: dict[State, dict[Event, State]] = {
    State.UNSTARTED: _ENDINGS | _STILL,
    State.HALTED: _ENDINGS | _STILL | {Event.CALL: State.CALLING},
    State.RESUMING: _ENDINGS | _MOVING,
    State.RUNNING: _ENDINGS | _MOVING,
    State.CALLING: _ENDINGS | {Event.RETURNED: State.HALTED},
    State.EXITED: {},
    State.DETACHED: {},
    State.LOST: {},
}


def after(state: State, event: Event) -> State:
    following = _TRANSITIONS[state].get(event)
    if not following and event in _OURS:
        raise UserError(f"The program {state.value}, so it can't be {_OURS[event]}.")
    return following or state
