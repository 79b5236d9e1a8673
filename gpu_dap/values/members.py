"""The data members of a struct, as one flat list."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from gpu_dap.mi.commands import quote
from gpu_dap.mi.records import Fields, Record
from gpu_dap.values.tree import Source

Run = Callable[[Sequence[str]], Awaitable[list[Record]]]


async def list_members(
    run: Run, plain_type: Callable[[str], str], name: str, parent: Source
) -> list[tuple[Source, Fields]]:
    """`name` is free for the debugger's variable object."""
    (await run([f"-var-create {name} * {quote(' ' + parent.expression)}"]))[0].check()
    try:
        found = await _flattened(run, plain_type, name, "")
    finally:
        await run([f"-var-delete {name}"])
    own = {fields["exp"] for base, fields in found if not base}
    members = []
    for base, fields in found:
        # A member that a derived class hides needs its base's name.
        path = f"{base}::{fields['exp']}" if base and fields["exp"] in own else fields["exp"]
        members.append((parent.member(path), fields))
    return members


async def _flattened(run: Run, plain_type: Callable[[str], str], name: str, base: str) -> list[tuple[str, Fields]]:
    """The data members, with those of bases, access sections and anonymous unions among them."""
    found = []
    listed = (await run([f"-var-list-children --all-values {quote(name)}"]))[0]
    for fields in listed.rows():
        label, kind = fields["exp"], plain_type(fields.get("type", ""))
        if not kind or label.startswith("<anonymous"):
            found += await _flattened(run, plain_type, fields["name"], base)
        elif label == kind or not label.isidentifier():
            found += await _flattened(run, plain_type, fields["name"], label) if not label.startswith("_vptr") else []
        else:
            found.append((base, fields))
    return found
