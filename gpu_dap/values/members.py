"""The data members of a struct, as one flat list."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from gpu_dap.mi.commands import console, quote
from gpu_dap.mi.records import Fields, Record
from gpu_dap.targets.cuda.binaries.dwarf import BASE_MEMBER
from gpu_dap.values.tree import Source

Run = Callable[[Sequence[str]], Awaitable[list[Record]]]


class _Member(NamedTuple):
    base: str
    # The members that stand for its bases, each with a dot.
    through: str
    # Which of its class's access sections it is in, if the debugger has those.
    section: str
    fields: Fields


async def list_members(
    run: Run, plain_type: Callable[[str], str], name: str, parent: Source
) -> list[tuple[Source, Fields]]:
    """`name` is free for the debugger's variable object."""
    made = (await run([f"-var-create {name} * {quote(' ' + parent.expression)}"]))[0].check()
    try:
        found = await _flattened(run, plain_type, _Member("", "", "", made.fields | {"name": name}))
    finally:
        await run([f"-var-delete {name}"])
    if len({each.section for each in found if not each.base}) > 1:
        definition = (await run([console(f"ptype/mt {parent.expression}")]))[0].console
        found.sort(key=lambda each: 0 if each.base else _position(definition, each.fields["exp"]))
    counts = Counter(each.fields["exp"] for each in found)
    return [(_source(parent, each, counts[each.fields["exp"]] > 1), each.fields) for each in found]


def _source(parent: Source, member: _Member, has_namesake: bool) -> Source:
    name = member.fields["exp"]
    if member.through:
        found = parent.member(member.through + name, name)
        return found if has_namesake else found._replace(spelling=parent.member(name).spelling)
    return parent.member(f"{member.base}::{name}" if member.base and has_namesake else name)


def _position(definition: str, name: str) -> int:
    """The debugger lists the public members first, wherever they were declared."""
    declared = re.search(rf"\b{re.escape(name)}\b[^;\n]*;$", definition, re.MULTILINE)
    return declared.start() if declared else len(definition)


async def _flattened(run: Run, plain_type: Callable[[str], str], owner: _Member) -> list[_Member]:
    """The data members, with those of bases, access sections and anonymous unions among them."""
    found, name = [], quote(owner.fields["name"])
    # A pretty-printer's children are not members.
    plainly = [f"-var-set-visualizer {name} None"] * ("dynamic" in owner.fields)
    for fields in (await run([*plainly, f"-var-list-children --all-values {name}"]))[-1].rows():
        label, kind, member = fields["exp"], plain_type(fields.get("type", "")), owner._replace(fields=fields)
        if not kind or label.startswith("<anonymous"):
            found += await _flattened(run, plain_type, member._replace(section=owner.section or label))
        elif label.startswith(BASE_MEMBER):
            found += await _flattened(run, plain_type, member._replace(base=label, through=f"{owner.through}{label}."))
        elif label == kind or not label.isidentifier():
            found += [] if label.startswith("_vptr") else await _flattened(run, plain_type, member._replace(base=label))
        else:
            found.append(member)
    return found
