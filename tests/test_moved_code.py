"""The start of a function, run from another place."""

import ctypes
import mmap

import pytest

from gpu_dap.targets.host.assembler import far_jump, moved_away

SIZE = len(far_jump(0))
# Each takes a number and gives one. At offset 64 is a function that triples its argument, and at 80 the number 7.
HELPERS = bytes.fromhex("488d047f c3").ljust(16, b"\xcc") + (7).to_bytes(8, "little")
FUNCTIONS = {
    "plain": ("4889f8 4883c001 4883c002 4883c003 c3", [6, 11]),
    "a load beside the code": ("488b0549000000 4801f8 4883c001 c3", [8, 13]),
    "a conditional jump": ("4889f8 4885ff 7408 4883c001 4883c002 c3", [0, 8]),
    "a call": ("53 e83a000000 5b 4883c001 4883c002 c3", [3, 18]),
    "a jump at the end": ("f30f1efa 4883c701 4883c701 eb32", [6, 21]),
    "a return at the end": ("4889f8 4883c001 4883c002 6690 c3", [3, 8]),
}


@pytest.mark.parametrize(("text", "results"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_it_does_the_same_however_often_it_is_moved(text, results):
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    start = ctypes.addressof(ctypes.c_char.from_buffer(page))
    page.write(bytes.fromhex(text).ljust(64, b"\xcc") + HELPERS)
    function = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(start)
    assert [function(0), function(5)] == results
    for place in (1024, 2048):
        moved = moved_away(page[:48], start, SIZE)
        page[place : place + len(moved)], page[:SIZE] = moved, far_jump(start + place)
        assert [function(0), function(5)] == results


@pytest.mark.parametrize("text", ["4889f8 c3", "eb3e", "48ffcf 75fb"], ids=["short", "only a jump", "a loop"])
def test_what_cannot_be_moved(text):
    assert moved_away(bytes.fromhex(text).ljust(48, b"\x90"), 0x1000, SIZE) is None
