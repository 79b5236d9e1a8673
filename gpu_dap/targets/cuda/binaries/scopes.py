"""Which variable or enumerator a name means, of those that aren't a function's own variables. No I/O.

nvcc describes no namespaces. Whatever lies in one, or in a scoped enumeration, has its mangled symbol for a name.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpu_dap.model import mangling, names
from gpu_dap.targets.cuda.binaries.cubin import Address
from gpu_dap.targets.cuda.binaries.dwarf import Entry, Information
from gpu_dap.targets.cuda.binaries.ptx import Unit

_OUTER = ("compile_unit", "namespace")
_BLOCKS = ("subprogram", "lexical_block", "inlined_subroutine")


class Named(NamedTuple):
    # With its scopes, as the source would write it.
    name: str
    # As the debug information has it.
    symbol: str
    entry: Entry
    # That of a function which declares it.
    block: Entry | None


def meanings(unit: Unit, address: Address, function: str, name: str) -> list[Named]:
    """As C++ looks it up from `function`. It may be in any namespace after a `using`, so there can be several."""
    wanted, blocks = name.removeprefix("::").replace(" ", ""), unit.information.scopes(address)
    found = [each for each in _by_endings(unit.information).get(wanted, []) if not each.block or each.block in blocks]
    if not name.startswith("::") and (own := [each for each in found if each.block]):
        return [max(own, key=lambda each: blocks.index(each.block or blocks[0]))]
    for scope in [""] if name.startswith("::") else _scopes_around(function):
        if exact := [each for each in found if not each.block and each.name.replace(" ", "") == scope + wanted]:
            return exact[:1]
    # Another file of the module may have it.
    return [] if name.startswith("::") or any(each.name == name for each in unit.cubin.symbols) else found


def _scopes_around(function: str) -> Iterator[str]:
    """Innermost first."""
    rest = names.function_name(mangling.demangled(function)).removeprefix("void ")
    rest = rest.replace("(anonymous namespace)::", "").replace(" ", "")
    while rest:
        rest = rest.rpartition("::")[0]
        yield rest and f"{rest}::"


@functools.lru_cache(maxsize=8)
def _by_endings(information: Information) -> dict[str, list[Named]]:
    """Each under its name with any number of its scopes, and no spaces."""
    found = defaultdict(list)
    for entry in information.entries.values():
        if not entry.parent or not (
            entry.tag == "enumerator" or (entry.tag == "variable" and entry.parent.tag in _OUTER)
        ):
            continue
        symbol, owner = information.get(entry, "name") or "", entry.parent.parent
        named = Named(
            name := mangling.source_name(symbol), symbol, entry, owner if owner and owner.tag in _BLOCKS else None
        )
        parts = name.replace(" ", "").split("::")
        for start in range(len(parts)):
            found["::".join(parts[start:])].append(named)
        if entry.tag == "enumerator" and (kind := information.get(entry.parent, "name")):
            # A plain enumeration's name may stand before its constants.
            scopes = mangling.source_name(kind).replace(" ", "").split("::")
            for start in range(len(scopes) * (parts[:-1] != scopes)):
                found["::".join([*scopes[start:], parts[-1]])].append(named)
    return found
