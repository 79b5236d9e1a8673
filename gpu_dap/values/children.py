"""Opens a value: the cost follows what is shown, not the size of the value."""

from __future__ import annotations

from gpu_dap.expressions.parser import operand
from gpu_dap.mi.commands import quote
from gpu_dap.model import names
from gpu_dap.values import links
from gpu_dap.values.reader import Reader
from gpu_dap.values.tree import (
    Contents,
    Elements,
    Listed,
    Members,
    Nodes,
    Printed,
    RawValue,
    Source,
    Variable,
    raw_child,
)

# What one request gets, at most. The rest is behind a last child.
MAX_PAGE = 1000


def counts(contents: Contents | None) -> tuple[int | None, int | None]:
    """DAP's `indexedVariables` and `namedVariables`, for the contents that are paged."""
    if isinstance(contents, Elements) and not contents.open_ended:
        return min(contents.shape[0], (1 << 31) - 1), len(contents.extras)
    return (contents.size, 1) if isinstance(contents, Nodes) else (None, None)


async def children(reader: Reader, contents: Contents, only: str | None, start: int, count: int) -> list[Variable]:
    """`only` is DAP's filter; a `count` of 0 means all."""
    if isinstance(contents, Elements | Nodes):
        paged = counts(contents)[0] is not None
        extras = contents.extras if isinstance(contents, Elements) else (raw_child(contents.container),)
        indexed = [] if only == "named" and paged else await _page(reader, contents, start, count)
        return indexed + ([] if only == "indexed" or (count and not only) else await reader.describe(extras))
    if only == "indexed":
        return []
    if isinstance(contents, Printed):
        return await _printed(reader, contents, start, count or MAX_PAGE)
    found = await reader.members(contents.of) if isinstance(contents, Members) else await _listed(reader, contents)
    return found[start : start + count if count else None]


async def _printed(reader: Reader, printed: Printed, start: int, count: int) -> list[Variable]:
    """A printer may give children without end, so it is asked for a page."""
    root = name = reader.object_name()
    (await reader.run([f"-var-create {root} * {quote(' ' + printed.root.expression)}"]))[0].check()
    try:
        for index in printed.path:
            (row,) = (await reader.run([f"-var-list-children {quote(name)} {index} {index + 1}"]))[0].check().rows()
            name = row["name"]
        command = f"-var-list-children --all-values {quote(name)} {start} {start + min(count, MAX_PAGE)}"
        listed = (await reader.run([command]))[0].check()
    finally:
        await reader.run([f"-var-delete {root}"])
    rows, found = list(enumerate(listed.rows(), start)), []
    # A map's keys and values come in turn.
    is_map = listed.fields.get("displayhint") == "map"
    for at, (index, row) in enumerate(rows):
        inside = Printed(printed.root, (*printed.path, index)) if "dynamic" in row or row["numchild"] != "0" else None
        label = f"[{rows[at - 1][1].get('value')}]" if is_map else row["exp"]
        if inside and "type" not in row:
            found += await _printed(reader, inside, 0, MAX_PAGE)
        elif not is_map or at % 2:
            found.append(Variable(Source(label, ""), row.get("value", ""), row.get("type", ""), inside))
    return found + ([] if printed.path or start else await reader.describe([raw_child(printed.root)]))


async def _listed(reader: Reader, contents: Listed) -> list[Variable]:
    read = iter(await reader.describe([entry for entry in contents.entries if isinstance(entry, Source)]))
    found = [next(read) if isinstance(entry, Source) else entry for entry in contents.entries]
    # A pointer to a struct opens straight onto the members.
    if len(found) == 1 and found[0].source.name.startswith("*") and isinstance(found[0].contents, Members):
        return await reader.members(found[0].contents.of)
    return found


async def _page(reader: Reader, contents: Elements | Nodes, start: int, count: int) -> list[Variable]:
    length = contents.size if isinstance(contents, Nodes) else contents.shape[0]
    if isinstance(contents, Elements) and contents.open_ended and count:
        length = start + count
    wanted = range(length)[start : start + count if count else None]
    page = wanted[:MAX_PAGE]
    if isinstance(contents, Nodes):
        return await _nodes(reader, contents, page)
    found = await (_rows if len(contents.shape) > 1 else _elements)(reader, contents, page)
    if len(page) < len(wanted) or (contents.open_ended and not count and found[-1].type):
        rest = contents.rest(page.stop)
        found.append(
            Variable(Source(f"[{rest.first}…]", ""), "length unknown" if rest.open_ended else "…", contents=rest)
        )
    return found


async def _rows(reader: Reader, elements: Elements, page: range) -> list[Variable]:
    rows = {index: elements.row(index) for index in page}
    return [
        Variable(
            Source(f"[{elements.first + index}]", "", row.spelling),
            await reader.preview(row),
            contents=row,
        )
        for index, row in rows.items()
    ]


async def _elements(reader: Reader, elements: Elements, page: range) -> list[Variable]:
    if not page:
        return []
    sources = elements.page(page)
    if elements.strides[0] != 1:
        return await reader.describe(sources)
    if numbers := await reader.plain_numbers(sources, elements.number_type):
        return numbers
    # Listing part of the whole array's children would make the debugger build every one of them.
    name = reader.object_name()
    made, listed, _ = await reader.run(
        [
            f"-var-create {name} * {quote(f'{sources[0].expression}@{len(page)}')}",
            f"-var-list-children --all-values {name}",
            f"-var-delete {name}",
        ]
    )
    found = listed.rows() if made.ok and listed.ok else []
    if len(found) != len(sources):
        return await reader.describe(sources)
    return [await reader.complete(RawValue.of(source, fields)) for source, fields in zip(sources, found, strict=True)]


async def _nodes(reader: Reader, nodes: Nodes, page: range) -> list[Variable]:
    table = f"{operand(nodes.container.expression)}.{'_M_h' if nodes.is_hashed else '_M_t'}"
    header = f"{table}.{'_M_before_begin' if nodes.is_hashed else '_M_impl._M_header'}"
    addresses = await (links.of_list if nodes.is_hashed else links.of_tree)(reader, header, page.stop)
    value_type = names.template(await reader.exact_type(table))[1][1]
    size, alignment = await reader.numbers(f"sizeof({header})", f"alignof({value_type})")
    entries = [
        f"(*({value_type}*){address + -(-size // alignment) * alignment:#x})" for address in addresses[page.start :]
    ]
    if not nodes.has_values:
        return await reader.describe(
            [Source(f"[{index}]", entry, entry) for index, entry in zip(page, entries, strict=False)]
        )
    keys = await reader.describe([Source("", f"{entry}.first") for entry in entries])
    values = await reader.describe([Source("", f"{entry}.second", f"{entry}.second") for entry in entries])
    return [
        value._replace(source=value.source._replace(name=f"[{key.text}]"))
        for key, value in zip(keys, values, strict=True)
    ]
