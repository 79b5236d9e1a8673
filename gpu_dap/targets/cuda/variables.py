"""The variables for which cuda-gdb would show a value that isn't theirs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Set
from typing import NamedTuple

from gpu_dap.control.snapshot import Stacks
from gpu_dap.control.sources import Sources
from gpu_dap.mi.debugger import Debugger
from gpu_dap.model import mangling
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Place
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.binaries import dwarf, ptx, scopes
from gpu_dap.targets.cuda.binaries.cubin import Address, Cubin
from gpu_dap.targets.cuda.binaries.frames import with_true_frames
from gpu_dap.targets.cuda.binaries.lifetimes import Visible, lifetime, visible
from gpu_dap.targets.cuda.binaries.locations import DEPOT, AtInput, InRegister, Storage, register_of
from gpu_dap.targets.cuda.copies import UNREADABLE, located
from gpu_dap.targets.cuda.dropped import is_outdated
from gpu_dap.targets.cuda.spaces import without_spaces
from gpu_dap.targets.host.variables import NOT_SET, Corrections, PlainVariables

HIDDEN = "the debugger sees only its namesake that is declared further on"
DROPPED = "the compiler has left out an assignment to it, whose value nothing reads"
MISPLACED = "the compiler's debug information gives a register that may hold another value here"
TORN = "the compiler keeps only half of it here"
IN_CALLEE = "the debugger would read its register as the function that was called has it"
NO_FRAME = "the debugger can't find this function's stack in a module built with -rdc, unless gpu-dap has launched it"
_WORD, _POINTER = 4, 8
_SCALARS = ("base_type", "pointer_type", "enumeration_type")
_UNSIGNED = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int", 8: "unsigned long"}
_FLOATING = {4: "float", 8: "double"}


class _Known(NamedTuple):
    """Of a frame."""

    corrections: Corrections
    # For a name that the debugger knows by another.
    symbol_for: Callable[[str], str | None] = lambda _: None


class CudaVariables(PlainVariables):
    are_alike_in_lanes = True

    def __init__(self, mi: Debugger, stacks: Stacks, sources: Sources) -> None:
        self._mi, self._stacks, self._sources = mi, stacks, sources
        self._known: dict[tuple[int, int, bool], _Known] = {}
        self._set_by_user: set[tuple[Place, str]] = set()

    def plain_type(self, type_name: str) -> str:
        return mangling.with_source_names(without_spaces(type_name))

    def plain_value(self, text: str) -> str:
        return mangling.with_source_names(text)

    def note_set(self, place: Place, name: str) -> None:
        self._set_by_user.add((place, name))

    async def unavailable(self, place: Place) -> dict[str, str]:
        reasons = (await self._frame(place)).corrections.reasons
        return {name: why for name, why in reasons.items() if why != NOT_SET or (place, name) not in self._set_by_user}

    async def detours(self, place: Place, names: Collection[str]) -> dict[str, str]:
        (reasons, detours), symbol_for = await self._frame(place)
        # Not even an assignment may name it, as that would change something else.
        for name in sorted(name for name in names if reasons.get(name, NOT_SET) != NOT_SET):
            raise UserError(f"`{name}` is unavailable: {reasons[name]}.")
        return {name: operand for name in names if (operand := detours.get(name) or symbol_for(name))}

    async def _frame(self, place: Place) -> _Known:
        stack = await self._stacks.stack(place.thread) if place.lane else []
        frames = [frame for frame in stack if frame.level >= place.level]
        if not frames or not frames[0].file:
            return _Known(Corrections({}, {}))
        own = frames[0].address
        # Inlined calls have the address of the function that they are in.
        depth = next((at for at, frame in enumerate(frames) if frame.address != own), len(frames)) - 1
        is_caller = own != stack[0].address
        if (key := (own, depth, is_caller)) not in self._known:
            known = _Known(Corrections({}, {}))
            if found := await located(self._mi, own - sass.SIZE * is_caller):
                known = _Known(
                    corrections_at(*found, depth, is_caller, self._sources.text_of(frames[0].file), frames[0].line),
                    functools.partial(_symbol_for, *found, depth, frames[0].function),
                )
            self._known[key] = known
        return self._known[key]


@functools.lru_cache(maxsize=256)
def corrections_at(cubin: Cubin, address: Address, depth: int, is_caller: bool, text: str, line: int) -> Corrections:
    """They are the same for every lane. `depth` counts inlined calls, and `text` is the frame's source."""
    with contextlib.suppress(*UNREADABLE):
        if unit := _units(cubin).get(address.symbol):
            return _examined(unit, address, depth, is_caller, text, line)
    return Corrections({}, {})


@functools.lru_cache(maxsize=1024)
def _symbol_for(cubin: Cubin, address: Address, depth: int, function: str, name: str) -> str | None:
    found: list[scopes.Named] = []
    with contextlib.suppress(*UNREADABLE):
        if (unit := _units(cubin).get(address.symbol)) and name not in _own_names(unit, address, depth):
            found = scopes.meanings(unit, address, function, name)
    if found[1:]:
        raise UserError(f"`{name}` may be {' or '.join(f'`{each.name}`' for each in found[:4])}. Write its scope too.")
    symbol = found[0].symbol if found else None
    # The debugger takes any other name as it stands.
    return symbol if symbol != name.removeprefix("::") else None


def _own_names(unit: ptx.Unit, address: Address, depth: int) -> set[str]:
    """A frame's variables, and the members of its object."""
    information = unit.information
    own = {information.get(each.variable, "name"): each.variable for each in visible(unit, address, depth)}
    this = information.type_of(own["this"]) if "this" in own else None
    return {*own, *information.members(this and information.type_of(this))}


@functools.lru_cache(maxsize=8)
def _units(cubin: Cubin) -> dict[str, ptx.Unit]:
    """By their functions. Optimised code has no variables."""
    units = ptx.Module(cubin).units if dwarf.REGISTERS in cubin.sections else []
    return {function.name: unit for unit in units for function in unit.functions}


@functools.lru_cache(maxsize=8)
def _without_frames(cubin: Cubin) -> set[str]:
    """The functions whose stacks the debugger mistakes, in a module that wasn't mended as it was loaded."""
    functions = cubin.symbols if with_true_frames(cubin) is not cubin else []
    return {each.name for each in functions if each.is_function and not each.is_kernel}


def _examined(unit: ptx.Unit, address: Address, depth: int, is_caller: bool, text: str, line: int) -> Corrections:
    information, found = unit.information, Corrections({}, {})
    namesakes: dict[str, list[Visible]] = {}
    for each in visible(unit, address, depth):
        namesakes.setdefault(information.get(each.variable, "name"), []).append(each)
    # The debugger takes a name for the innermost variable that has it.
    for name, ((variable, is_declared), *outer) in namesakes.items():
        life = lifetime(unit, address.symbol, variable)
        holders, listed, place = life.holders(address), life.listed_at(address), life.storage_at(address)
        # cuda-gdb reads all but whole single registers as the innermost frame has them.
        is_word = isinstance(place, InRegister) and information.size_of(information.type_of(variable)) == _WORD
        is_misread = is_caller and bool(register_of(place)) and not is_word
        if not is_declared and (
            any(each.is_declared for each in outer) or scopes.meanings(unit, address, address.symbol, name)
        ):
            found.reasons[name] = HIDDEN
        elif not (is_declared or life.is_static):
            found.reasons[name] = NOT_SET
        elif isinstance(place, AtInput) and place.input == DEPOT and address.symbol in _without_frames(unit.cubin):
            found.reasons[name] = NO_FRAME
        elif is_outdated(unit, address, variable, text, line):
            found.reasons[name] = DROPPED
        elif holders is None:
            # Without a place it is optimised out, which may also be true of a value that nothing reads.
            if listed and life.is_live(listed[0], address):
                found.reasons[name] = NOT_SET
        elif (place not in listed or is_misread) and (
            operand := from_registers(unit, variable, place, address, is_caller)
        ):
            found.detours[name] = operand
        elif is_misread:
            found.reasons[name] = IN_CALLEE
        elif listed and listed != holders[:1]:
            found.reasons[name] = MISPLACED
        elif listed and life.is_torn(listed[0], address):
            found.reasons[name] = TORN
    for this, _ in namesakes.get("this", [])[:1]:
        _correct_members(information, this, found, namesakes.keys())
    return found


def _correct_members(information: dwarf.Information, this: dwarf.Entry, found: Corrections, hidden: Set[str]) -> None:
    """The debugger reaches a member, and what a lambda has captured, through its own reading of `this`."""
    pointer, operand, reason = information.type_of(this), found.detours.get("this"), found.reasons.get("this")
    found.detours.update({"*this": f"(*{operand})"} if operand else {})
    for name, way in information.members(pointer and information.type_of(pointer)).items():
        # It doesn't look into a base that is listed as a member.
        path = ".".join(filter(None, (information.get(part, "name") for part in way)))
        if name not in hidden and reason:
            found.reasons[name] = reason
        elif name not in hidden and (operand or path != name):
            found.detours[name] = f"({operand or 'this'}->{path})"


def from_registers(
    unit: ptx.Unit, variable: dwarf.Entry, place: Storage | None, address: Address, is_caller: bool
) -> str | None:
    """An operand for the variable, by the real registers that stand for the one of the PTX's that leads to it."""
    information, register = unit.information, register_of(place)
    kind, name = information.type_of(variable), information.get(variable, "name")
    if not kind or not register:
        return None
    is_reference = kind.tag.endswith("reference_type")
    if isinstance(place, AtInput) != is_reference:
        bits = _bits(unit, register, _POINTER, address, is_caller)
        return bits and f"(*(typeof(&{name}))(({bits}) + {place.distance if isinstance(place, AtInput) else 0}))"
    size = information.size_of(kind)
    if isinstance(place, AtInput) or kind.tag not in _SCALARS or size not in _UNSIGNED:
        return None
    if not (bits := _bits(unit, register, size, address, is_caller)):
        return None
    if kind.attributes.get("encoding") != dwarf.FLOAT:
        return f"((typeof({name}))({bits}))"
    # A cast to an array keeps the bits.
    return f"((({_FLOATING[size]}[1])({bits}))[0])" if size in _FLOATING else None


def _bits(unit: ptx.Unit, register: str, size: int, address: Address, is_caller: bool) -> str | None:
    # A callee keeps only what is needed after it.
    homes = [
        each for each in unit.module.homes(register, address) if address.offset + sass.SIZE * is_caller in each.offsets
    ]
    words = [{home.register for home in homes if home.word == word} for word in range(max(1, size // _WORD))]
    # While a value is being moved it has two homes, of which one may be empty.
    if any(len(own) != 1 or None in own for own in words):
        return None
    # In cuda-gdb 12.4 a register is signed, and would fill the word above it.
    low, *high = ("(unsigned int)" * (size > _WORD) + f"$R{own.pop()}" for own in words)
    return f"({_UNSIGNED[size]}){low}" + "".join(f" | ({_UNSIGNED[size]}){each} << 32" for each in high)
