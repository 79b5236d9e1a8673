"""Ends a data breakpoint when the runtime frees the buffer that it watches."""

from __future__ import annotations

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Hook
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.watchpoints import end_with_memory

_STORE = "5Intel6OpenCL9Framework28GenericMemObjectBackingStore"
_DESTRUCTOR = f"_ZN{_STORE}D2Ev"
_START, _SIZE, _USERS = (
    f"_ZNK{_STORE}{name}Ev" for name in ("10GetRawData", "14GetRawDataSize", "25GetUserProvidedHostMapPtr")
)
# A sub-buffer's store has its parent's here, and no memory of its own.
_PARENT = 0x90


class BufferWatch:
    def __init__(self, debuggee: Debuggee, hooks: Hooks) -> None:
        self._debuggee, self._hooks = debuggee, hooks
        self._hook: Hook | None = None

    async def update(self) -> None:
        is_needed = any(isinstance(binding.location, Data) for binding in self._debuggee.bindings)
        if is_needed and not self._hook:
            self._hook = await self._hooks.on_function(_DESTRUCTOR, self._freeing)
        if self._hook:
            await self._debuggee.sites.enable(self._hook.sites, is_needed)

    async def _freeing(self, thread: HostThread) -> None:
        store, parent = await self._hooks.numbers(thread, "$rdi", f"*(long*)($rdi+{_PARENT})")
        start, size, users = [await self._hooks.call(thread, getter, store) for getter in (_START, _SIZE, _USERS)]
        for binding in self._debuggee.bindings if not parent and start != users else ():
            if isinstance(data := binding.location, Data) and start <= data.address.offset < start + size:
                await end_with_memory(self._debuggee, binding)
