"""Checks that are chosen apart from the configuration: as exception filters, or with `/check`."""

from __future__ import annotations

from collections.abc import Collection

from gpu_dap.control.program import Program
from gpu_dap.model.config import CHECK_NAMES, CheckName, Config
from gpu_dap.protocol import messages
from gpu_dap.session.editor import Editor
from gpu_dap.targets import detect

# What each is called in an editor, and where it stops.
DESCRIPTIONS: dict[CheckName, tuple[str, str]] = {
    "memory": ("Check: overruns", "Stops at an access outside a buffer or an array, or after its release."),
    "race": ("Check: races", "Stops where two lanes use one place with no barrier between, and one writes."),
    "init": ("Check: unwritten values", "Stops at the use of a value that was never written."),
    "nan": ("Check: the first NaN", "Stops where a NaN is made from operands that had none."),
    "barrier": ("Check: divergent barriers", "Stops where only part of a group comes to a barrier."),
}
FILTERS = [
    {"filter": name, "label": label, "description": f"{meaning} It starts with the program.", "default": False}
    for name, (label, meaning) in DESCRIPTIONS.items()
]
# Beyond the ids of other breakpoints.
_FIRST_ID = 1 << 30


def _obstacle(name: CheckName, config: Config, program: Program) -> str | None:
    """Editors keep their filters from one session to the next, so one that can't work mustn't refuse the session."""
    if config.no_debug:
        return "the program runs without debugging"
    if program.core or config.process_id or config.server_address:
        return "a check must see the program start"
    vendor = detect.choose(config, program)
    return None if name in vendor.finds else f"the target `{vendor.name}` lacks it"


class Checks:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.ticked: Collection[str] = ()
        self.typed: Collection[str] = ()
        # Of the present run: what its configuration names, and what it has.
        self._run: tuple[Config, Program] | None = None
        self._running: Collection[CheckName] = ()
        self._told: dict[CheckName, messages.Breakpoint] = {}
        self._said: dict[CheckName, str | None] = {}

    def _is_chosen(self, name: CheckName) -> bool:
        return name in self.ticked or name in self.typed

    def _wanted(self, config: Config, program: Program) -> list[CheckName]:
        added = (name for name in CHECK_NAMES if self._is_chosen(name) and not _obstacle(name, config, program))
        return list(dict.fromkeys([*config.check, *added]))

    def start(self, config: Config, program: Program) -> Config:
        """The configuration to run with."""
        self._run, self._running = (config, program), self._wanted(config, program)
        return config.model_copy(update={"check": self._running})

    @property
    def have_changed(self) -> bool:
        return self._run is not None and self._wanted(*self._run) != self._running

    def _discrepancy(self, name: CheckName) -> str | None:
        """How the run differs from what is chosen."""
        if not self._run or name in self._run[0].check or self._is_chosen(name) == (name in self._running):
            return None
        if name in self._running:
            return f"The check `{name}` is built into the kernels, and stays on until you restart."
        if obstacle := _obstacle(name, *self._run):
            return f"The check `{name}` is off, because {obstacle}."
        return f"The check `{name}` is off until you restart, because it must see the program start."

    def summary(self) -> str:
        running = f"This run checks: {', '.join(self._running)}." if self._running else "This run has no check."
        self._said = {name: self._discrepancy(name) for name in CHECK_NAMES}
        return "\n".join([running, *filter(None, self._said.values())])

    def describe(self, name: CheckName) -> messages.Breakpoint:
        """For a response, or an event: the editor then counts as told."""
        status = self._told[name] = self._status(name)
        return status

    def _status(self, name: CheckName) -> messages.Breakpoint:
        status: messages.Breakpoint = {"id": _FIRST_ID + CHECK_NAMES.index(name), "verified": name in self._running}
        if not status["verified"]:
            status["reason"] = "failed" if self._run and _obstacle(name, *self._run) else "pending"
            status["message"] = self._discrepancy(name) or "It starts with the program."
        return status

    def announce(self) -> None:
        for name in CHECK_NAMES:
            if name in self.ticked and name in self._told and self._told[name] != self._status(name):
                self._editor.event("breakpoint", {"reason": "changed", "breakpoint": self.describe(name)})
            text = self._discrepancy(name)
            # An editor shows it only as a grey row. Nobody expects a check of a core.
            if text and text != self._said.get(name) and self._run and not self._run[1].core:
                self._editor.say(text)
            self._said[name] = text
