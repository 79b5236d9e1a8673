"""Which instructions a probe's jump covers, and where a thread among them belongs."""

import itertools

import pytest

from gpu_dap.expressions.probes import constant
from gpu_dap.expressions.scalars import INT
from gpu_dap.targets.cpu.instructions import Instruction
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.probes import Probe
from gpu_dap.targets.cpu.trampolines import Trampoline, movable

START, ARENA = 0x1000, 0x9000
CODE = {
    "long": ("c7410401000000", "movl $0x1,0x4(%rcx)"),
    "short": ("8911", "mov %edx,(%rcx)"),
    "call": ("ffd0", "call *%rax"),
    "loop": ("ebf0", f"jmp {START + 7:#x}"),
}


class Function(CompiledFunction):
    def knows_item(self, address):
        return True


def function_of(words):
    """Also the address of the instruction with a `>`."""
    kinds = [CODE[word.lstrip(">")] for word in words.split()]
    addresses = list(itertools.accumulate((len(code) // 2 for code, _ in kinds), initial=START))
    listed = zip(addresses, kinds, strict=False)
    code = [Instruction.parse(address, bytes.fromhex(data), text, "a.cl", 1) for address, (data, text) in listed]
    return Function(code, [], {}), addresses[[word[0] for word in words.split()].index(">")]


@pytest.mark.parametrize(
    ("words", "offsets"),
    [
        ("long >long call", [7]),
        ("long >short short short call", [7, 9, 11]),
        ("long >call long", [0]),
        ("long short short >short call", [7, 9, 11]),
        ("long short >call long", None),
        ("call short >short call", None),
        ("long >call long loop", None),
    ],
)
def test_a_call_is_never_covered(words, offsets):
    covered = movable(*function_of(words))
    assert (covered and [each.address - START for each in covered]) == offsets


@pytest.mark.parametrize("words", ["long >short short short call", "short short >short call", "long >call long"])
def test_a_thread_comes_home_to_where_it_was(words):
    function, site = function_of(words)
    made = Trampoline.build(ARENA, function, site, [Probe(constant(1, INT))], 0, False, 0)
    for each, is_tested in itertools.product(function.instructions, (False, True)):
        away = made.away(each.address, is_tested)
        is_broken = made.entry < each.address < made.entry + len(made.original)
        skips_the_test = each.address == site and (is_tested or site != made.entry)
        assert bool(away) == (is_broken or skips_the_test)
        if away:
            assert made.home(away) == each.address
            assert made.has_passed(away) == (each.address == site and is_tested)
