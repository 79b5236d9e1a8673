"""Gives the pointers of an expression the meaning that they have in the kernel, where each is a generic address.

To cuda-gdb, the address of a local or shared variable is its offset in that memory, so `p == tile` is never true. And a
cast makes any pointer the host's.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from gpu_dap.control.snapshot import Stacks
from gpu_dap.expressions import lowering
from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.scalars import scalar_named
from gpu_dap.expressions.tree import (
    COMPARISONS,
    Binary,
    Call,
    Cast,
    Group,
    Index,
    Literal,
    Logical,
    Lowered,
    Member,
    Name,
    Node,
    Prefix,
)
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, evaluate
from gpu_dap.mi.debugger import Debugger
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Place
from gpu_dap.targets.cuda import clusters
from gpu_dap.targets.cuda.copies import located
from gpu_dap.targets.cuda.memory import WINDOW
from gpu_dap.targets.cuda.places import CudaPlaces
from gpu_dap.targets.cuda.spaces import has_pointer_cast, pointee_space

_NAMED_CAST = re.compile(r"(?:reinterpret|static|const)_cast\s*<(.*)>", re.DOTALL)
_NESTED = re.compile(r"\{.*\}|<.*>", re.DOTALL)
# A program that has a `generic` of its own, as Thrust does, hides the word.
_GENERIC = Lowered("(@generic char*)0")
# Where the driver tells a kernel of these windows, in the first bank of constants: before sm_100, and from then on.
_WINDOWS_AT = {"shared": (0x18, 0x2F0), "local": (0x20, 0x2F8)}
# From 13.1 on, cuda-gdb tags an offset in its top bits.
_UNTAGGED = (1 << 56) - 1


def _operands(node: Node) -> Sequence[Node]:
    """Those for which it matters whether they are pointers, and into which memory."""
    match node:
        case Cast(target, operand) if target.startswith("(") and "@" not in target:
            return [operand]
        case Binary(_, "=", value) if not isinstance(value, Literal):
            return [value]
        case Binary(left, operator, right) if operator in {*COMPARISONS, "-"}:
            return [] if isinstance(left, Literal) or isinstance(right, Literal) else [left, right]
    return []


def _without_subscript(node: Node) -> Node | None:
    """cuda-gdb gives no type for `&p[i]`, but it does for `&*p`."""
    return Group(Prefix("*", Group(node.owner))) if isinstance(node, Index) else None


def _by_sums(element: Node) -> Node:
    match element:
        case Index(owner, (subscript,)):
            return Group(Prefix("*", Group(Binary(_by_sums(owner), "+", Group(subscript)))))
        case Group() | Member():
            return element.with_children(_by_sums)
    return element


def _with_typed_addresses(node: Node) -> Node | None:
    """cuda-gdb needs the type of each term of an `&&` or `||` before its value."""
    if not isinstance(node, Logical):
        return None
    return node.rewritten(lambda each: each.with_children(_by_sums) if _is_address(each) else None)


def _is_address(node: Node) -> bool:
    return isinstance(node, Prefix) and node.operator == "&"


def _takes_offsets(node: Node) -> bool:
    """Whether it is a cast that names its memory, or may do so. One to a `typeof` is parsed as a call."""
    match node:
        case Cast(target, _) | Call(Group(target), _):
            return bool(re.search(r"@(?:local|shared)\b|\b(?:typeof|decltype)\b", str(target)))
    return False


def _is_reached_by_cast(node: Node) -> bool:
    match node:
        case Group(inner) | Prefix("*", inner) | Index(inner) | Binary(inner, "+" | "-"):
            return _is_reached_by_cast(inner)
    return isinstance(node, Cast)


def _as_pointer_cast(node: Node) -> Node | None:
    match node:
        case Call(Name(name), (operand,)) if (named := _NAMED_CAST.fullmatch(name)) and re.search(
            r"[*&]\s*$", named[1]
        ):
            cast = Cast(f"({named[1]})", Group(operand))
            return _as_pointer_cast(cast) or Group(cast)
        case Cast(target, operand) if reference := re.fullmatch(r"\((.*)&\s*\)", target):
            return Group(Prefix("*", Cast(f"({reference[1]}*)", Prefix("&", Group(operand)))))
    return None


class Pointers:
    """Of one place in a lane. The result holds for all lanes that stand there."""

    def __init__(self, mi: Debugger, places: CudaPlaces, stacks: Stacks, place: Place) -> None:
        self._mi, self._places, self._stacks, self._place = mi, places, stacks, place
        # None for what is no pointer, and empty for one that names no memory.
        self._spaces: dict[Node, str | None] = {}
        self._starts: dict[str, str] = {}

    async def mended(self, expression: Node) -> Node:
        expression = expression.rewritten(_as_pointer_cast).rewritten(_with_typed_addresses)
        await self._ask([operand for node in expression.walk() for operand in _operands(node)])
        only_reads = not (lowering.writes(expression) or lowering.calls(expression))
        if self._spaces:
            expression = await self._mended(expression, may_copy=only_reads)
        await self._refuse_lost_writes(expression)
        return expression

    async def _refuse_lost_writes(self, expression: Node) -> None:
        """cuda-gdb writes whatever has lost its memory in a cast to the host, with no error."""
        # A variable's row gives its expression as text.
        targets = filter(has_pointer_cast, map(str, lowering.written(expression)))
        await self._ask(addresses := [Prefix("&", Group(parse(target))) for target in targets])
        if not all(self._spaces[each] for each in addresses):
            raise UserError(
                "cuda-gdb would lose a write through this cast. Assign to the variable itself, or give a member's own "
                "type, as in `*(float*)&((float2*)p)->x = 1`."
            )

    async def _ask(self, nodes: Sequence[Node]) -> None:
        if new := [node for node in dict.fromkeys(nodes) if node not in self._spaces]:
            # The sum makes an array a pointer.
            questions = [console(f"ptype/rmt ({node.rewritten(_without_subscript)})+0") for node in new]
            answers = await self._places.at(self._place, questions)
            for node, answer in zip(new, answers, strict=True):
                kind = _NESTED.sub("", answer.console) if answer.ok else ""
                self._spaces[node] = pointee_space(kind, str(node)) if "*" in kind else None

    async def _mended(self, node: Node, may_copy: bool) -> Node:
        if _takes_offsets(node):
            return node
        may_copy &= not _is_address(node)
        children = {child: await self._mended(child, may_copy) for child in node.children}
        node = node.with_children(children.__getitem__)
        await self._ask(operands := _operands(node))
        spaces = [self._spaces[each] for each in operands]
        match node:
            case Cast() if operands:
                return await self._cast(node, spaces[0])
            case Member(owner) if may_copy and _is_reached_by_cast(owner):
                return await self._member(node)
            case Binary(_, "=", value) if {*spaces} & _WINDOWS_AT.keys():
                return replace(node, right=await self._address(value))
            case Binary(left, operator, right) if {*spaces} & _WINDOWS_AT.keys() and None not in spaces:
                both = Group(Binary(await self._address(left), operator, await self._address(right)))
                return Group(Binary(both, "/", Lowered(f"(long)sizeof(*({left}))"))) if operator == "-" else both
        return node

    async def _cast(self, cast: Cast, space: str | None) -> Node:
        if _NESTED.sub("", cast.target).count("*") != 1:
            return cast if space is None else replace(cast, operand=await self._address(cast.operand))
        if space in _WINDOWS_AT and not scalar_named(cast.target.strip("()* ")):
            # A struct's members would forget their memory, and so would a `void*`.
            cast, space = replace(cast, operand=await self._address(cast.operand)), "generic"
        await self._ask([_GENERIC, example := Lowered(f"{cast.target}0")])
        if self._spaces[example] is None:
            raise UserError(
                f"The debugger doesn't know the type in `{cast.target}`. It has only those that the kernel's file "
                "uses, and structs without their namespaces."
            )
        if not space or space == "generic":
            named = "@generic " * bool(self._spaces[_GENERIC])
        else:
            # Not every release reads a constant by its own word.
            named = f"@{'global' if space == 'constant' else space} "
        # It would read a pointer that it has cast from the host's memory, so that is made a number first.
        return Cast(f"({named}{cast.target[1:]}", Cast("(long)", cast.operand))

    async def _member(self, member: Member) -> Node:
        """Some releases can read only the whole struct."""
        (answer,) = await self._places.at(self._place, [evaluate(str(member))])
        if answer.ok or "memory" not in answer.message:
            return member
        whole = Prefix("*", member.owner) if member.operator == "->" else member.owner
        return Lowered(f"({{{whole}}}[0].{member.name})")

    async def _address(self, pointer: Node) -> Node:
        """The generic one, as a number."""
        number = f"((long)({pointer}) & {_UNTAGGED:#x})"
        if (space := self._spaces[pointer]) not in _WINDOWS_AT:
            return Lowered(f"((long)({pointer}))")
        if lowering.writes(pointer):
            raise UserError(f"`{pointer}` points into {space} memory and changes the program. Do one at a time.")
        # cuda-gdb 12.4 takes some generic pointers for offsets. A stack lies at the top of its window.
        is_offset = f"{number} / {WINDOW // 2} == 1" if space == "local" else f"{number} < {1 << 32}"
        if space not in self._starts:
            self._starts[space] = await self._start(space)
        return Lowered(f"({is_offset} ? {self._starts[space]} + {number} % {WINDOW} : {number})")

    async def _start(self, space: str) -> str:
        """Of the lane's own memory of that kind, among the generic addresses."""
        place, lane = self._place, self._place.lane
        assert lane
        module = await located(self._mi, (await self._stacks.stack(lane))[0].address)
        offset = _WINDOWS_AT[space][bool(module and module[0].architecture >= 100)]
        (answer,) = await self._places.at(place, [evaluate(f"*(@global long*)((long)$_cuda_const_bank(0,0)+{offset})")])
        start = parsing.integer(answer["value"]) if answer.ok else 0
        if not module or not start >> 32 or start % WINDOW:
            raise UserError(f"The debugger doesn't tell where {space} memory begins. Compare subscripts instead.")
        in_cluster = space == "shared" and await self._places.cluster_of(lane)
        return f"{start:#x} + {clusters.OWN_PART}" if in_cluster else hex(start)
