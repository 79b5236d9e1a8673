"""Where a job's processes come from: its first process's descendants, here and on other hosts."""

from __future__ import annotations

import contextlib
import functools
import os
import resource
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_dap.control.program import Program, examine_running, with_sources
from gpu_dap.job import interest
from gpu_dap.job.arrival import Arrival, Child, here
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.processes import rank_in

if TYPE_CHECKING:
    from gpu_dap.job.following.follower import Follower
    from gpu_dap.job.joining.listener import Listener


class Family:
    """A program that starts no other costs nothing here, not even the imports."""

    def __init__(
        self,
        config: Config,
        scratch: Path,
        admit: Callable[[Arrival], None],
        changed: Callable[[], None],
        say: Callable[[str], None],
    ) -> None:
        """`changed` hears of the first process's end."""
        self._config, self._scratch, self._admit, self._changed, self._say = config, scratch, admit, changed, say
        self._made: Follower | None = None
        self._listener: Listener | None = None
        # Of a first process that we have started ourselves.
        self.is_running = False
        self.exit_code: int | None = None
        self.is_left_running = False

    @functools.cached_property
    def _follower(self) -> Follower:
        from gpu_dap.job.following.follower import Follower

        self._made = Follower(self._config, self._scratch, self, os.environ)
        return self._made

    @property
    def is_idle(self) -> bool:
        """Whether no process is left that might come to need a debugger."""
        return not self._made or self._made.is_idle

    def launch(self, program: Program, streams: Sequence[str]) -> None:
        """It waits for `go`."""
        self._follower.launch(program, streams)
        self.is_running = True

    def go(self) -> None:
        if self._made:
            self._made.open_gate()

    def hand_over_any(self) -> None:
        if self._made:
            self._made.hand_over_any()

    def take_fork(self, pid: int, is_vfork: bool, has_breakpoints: bool) -> None:
        self._follower.take_fork(pid, is_vfork, has_breakpoints)

    def take_exec(self, pid: int) -> None:
        self._follower.take_exec(pid)

    def on_child(self, child: Child) -> None:
        _allow_descriptors()
        with_sources(child.program, self._config)
        self._admit(here(child, self._config, self))

    def on_first_ended(self, exit_code: int) -> None:
        self.is_running, self.exit_code = False, 128 - exit_code if exit_code < 0 else exit_code
        self._changed()

    def invitation(self) -> Mapping[str, str]:
        from gpu_dap.job.joining.listener import Listener

        _allow_descriptors()
        self._listener = self._listener or Listener(self._config, self._scratch, self._admit, self._say)
        return self._listener.invitation

    def silence(self) -> None:
        if self._made and not self.is_left_running:
            self._made.signal_first(signal.SIGSTOP)

    async def close(self, spares_daemons: bool) -> None:
        if self._listener:
            await self._listener.close()
        if self._made:
            await self._made.close(spares_daemons, spares_all=self.is_left_running)


def _allow_descriptors() -> None:
    """Each process takes a few. The launcher has been started, so it keeps its own limit."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (most := resource.getrlimit(resource.RLIMIT_NOFILE)[1], most))


def running_members(config: Config, program: Program) -> list[Child]:
    """For an attach: the process, or if some of its descendants matter, those that do."""
    import psutil

    assert config.process_id
    found = []
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(config.process_id).children(recursive=True) if config.follow_children else ():
            with contextlib.suppress(OSError, UserError):
                environment = interest.environment_of(process.pid)
                own = with_sources(examine_running(process.pid, environment), config)
                found.append(Child(process.pid, rank_in(environment, os.environ), own))
    members = [each for each in found if interest.matters(each.program, each.rank)]
    first = Child(config.process_id, rank_in(interest.environment_of(config.process_id), os.environ), program)
    return [first] * (not members or interest.matters(program, first.rank)) + members
