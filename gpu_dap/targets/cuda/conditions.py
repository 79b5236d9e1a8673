"""Conditions in host code, which cuda-gdb checks without halting us.

It must not be given one for a kernel. There it would try every lane, and if none met it, pass the warps at all other
breakpoints too. So a place in host code gets a site of its own, once a thread has shown that it is one.
"""

from __future__ import annotations

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.halts import Halt
from gpu_dap.control.sites import Sites
from gpu_dap.expressions import lowering
from gpu_dap.model.breakpoints import Function, SourceLine


async def delegate_on_host(sites: Sites, binding: Binding, halt: Halt) -> None:
    location, condition, address = binding.location, binding.condition, halt.frame.address
    # Until its module loads, a kernel's line binds to some later one of the host's.
    is_bound = isinstance(location, Function) or (isinstance(location, SourceLine) and location.line == halt.frame.line)
    plain = condition.expression and lowering.delegable(condition.expression, None)
    own = f"*{address:#x}"
    if not is_bound or not (plain or condition.filter) or any(site.command.endswith(own) for site in binding.sites):
        return
    await sites.switch_at(binding.sites, {address: False})
    if plain and not condition.filter:
        await sites.set_condition(
            await sites.insert(binding, [own]), lowering.for_debugger(plain, None, {}), force=False
        )
