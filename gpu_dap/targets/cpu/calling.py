"""The calls in an expression, for a probe: of the language's maths functions, and of the kernel's own."""

from __future__ import annotations

import re
from collections.abc import Mapping, Set

from gpu_dap.control.snapshot import Places
from gpu_dap.expressions.layout import FIRST
from gpu_dap.expressions.maths import meaning_of
from gpu_dap.expressions.probes import Invocation, NotCompilable
from gpu_dap.expressions.scalars import SIZE, Scalar, scalar_named
from gpu_dap.expressions.tree import Binary, Builtin, Call, Conversion, Index, Node, Prefix, ungrouped
from gpu_dap.model.lanes import HostThread, Place
from gpu_dap.targets.cpu.callees import Callees
from gpu_dap.targets.cpu.functions import Linked, needs_libm
from gpu_dap.targets.cpu.instructions import ARGUMENT_REGISTERS, Storage
from gpu_dap.targets.cpu.layout import Object
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.prototypes import entries_of, prototype_of
from gpu_dap.targets.cpu.showing import ShowingLayout
from gpu_dap.targets.cpu.x86 import FLOATING_ARGUMENTS

_INDIRECT = re.compile(r"(.*)([*&])(?: *\b(?:const|volatile|(?:__)?restrict_*)\b)* *")


class CallingLayout(ShowingLayout):
    def __init__(
        self,
        places: Places,
        place: Place,
        code: CompiledFunction,
        scope: Mapping[str, Storage],
        unavailable: Set[str],
        callees: Callees,
        thread: HostThread,
    ) -> None:
        super().__init__(places, place, code, scope, unavailable)
        self._callees, self._thread = callees, thread

    async def _function(self, function: Builtin) -> Builtin:
        if not needs_libm(function):
            return function
        callee = await self._callees.of_libm(meaning_of(function).name, self._thread)
        return Linked(function.text, function.dialect, callee)

    async def _invocation(self, call: Call) -> Node:
        try:
            return await self._of_own_function(call)
        except NotCompilable:
            raise NotCompilable(str(call)) from None

    async def _of_own_function(self, call: Call) -> Node:
        """One that gives a number, and takes numbers and addresses in registers."""
        if not (prototype := await prototype_of(self._places, self._place, call)):
            raise NotCompilable
        pairs = zip(prototype.parameters, prototype.given(call.arguments), strict=True)
        arguments = [await self._argument(*pair) for pair in pairs]
        floating = sum(bool(each.type and each.type.kind == "floating") for each in arguments)
        if floating > len(FLOATING_ARGUMENTS) or len(arguments) - floating > len(ARGUMENT_REGISTERS):
            raise NotCompilable
        result = _scalar(await self._type(prototype.result))
        entries = await entries_of(self._places, self._place, call.function)
        return Invocation(await self._callees.of_module(entries, self._code.start), tuple(arguments), type=result)

    async def _argument(self, parameter: str, argument: Node) -> Node:
        if not (indirect := _INDIRECT.fullmatch(parameter)):
            return Conversion(await self._value(argument), type=_scalar(await self._type(parameter)))
        found = await self._object(argument if indirect[2] == "&" else _pointed_to(argument))
        # One of another type might have to be converted.
        if found.kind != (await self._type(indirect[1])).kind:
            raise NotCompilable
        return Conversion(found.address, type=SIZE)

    async def _type(self, text: str) -> Object:
        return await self._described(FIRST, text)


def _scalar(found: Object) -> Scalar:
    scalar = scalar_named(found.kind)
    # The debugger passes neither a `half` nor a `bool` of another name as the kernel would.
    is_hidden_bool = "bool" in found.kind and "bool" not in found.text
    if not scalar or scalar == scalar_named("half") or is_hidden_bool:
        raise NotCompilable
    return scalar


def _pointed_to(pointer: Node) -> Node:
    match ungrouped(pointer):
        case Prefix("&", target):
            return target
        case Binary(start, "+", distance):
            return Index(start, (distance,))
    return Index(pointer, (FIRST,))
