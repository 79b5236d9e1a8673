"""The stand-ins for the driver's allocations, run in this process over functions that hand out chosen addresses."""

import ctypes
import mmap

from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_dap.targets.cuda.checking import ledger
from gpu_dap.targets.cuda.checking.allocations import nearest
from gpu_dap.targets.cuda.checking.ledger import MARGIN, Block
from gpu_dap.targets.findings import UNWRITTEN
from gpu_dap.targets.host.assembler import Label, far_jump
from gpu_dap.targets.host.origins.routines import Routines

Function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 6)
CODE_SIZE, OUT_OF_MEMORY, PITCH = 1 << 14, 2, 512


class Program:
    def __init__(self):
        self.pages = mmap.mmap(-1, CODE_SIZE + ledger.SIZE, prot=7)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.pages))
        self.calls, self.next, self.status, self.captures = [], 0, 0, False
        names = [*ledger.Driver._fields, *(entry.name for entry in ledger.FUNCTIONS)]
        self._kept = {name: Function(lambda *words, name=name: self._driver(name, *words)) for name in names}
        addresses = {name: ctypes.cast(each, ctypes.c_void_p).value for name, each in self._kept.items()}
        asm, driver = Routines(), ledger.Driver(*map(addresses.get, ledger.Driver._fields))
        ledger.write_routines(asm, start + CODE_SIZE, driver)
        for entry in ledger.FUNCTIONS:
            asm.put(Label(f"original {entry.name}"))
            asm.put(far_jump(addresses[entry.name]))
            ledger.write_stand_in(asm, driver, entry, f"original {entry.name}", fills=True)
        code, self._labels = asm.assemble(start, {})
        self.pages[: len(code)] = code

    def _driver(self, name, *words):
        self.calls.append((name, *words))
        if name == "cuStreamIsCapturing":
            ctypes.c_int.from_address(words[1]).value = self.captures
        elif "Alloc" in name:
            ctypes.c_uint64.from_address(words[0]).value = self.next
            if "Pitch" in name:
                ctypes.c_uint64.from_address(words[1]).value = PITCH
        return self.status if name.startswith("cuMem") else 0

    def call(self, name, *words):
        return Function(self._labels[Label(name)])(*words, *[0] * (6 - len(words)))

    def allocate(self, address, *words, name="cuMemAlloc_v2"):
        self.next, result = address, ctypes.c_uint64()
        return self.call(name, ctypes.addressof(result), *words), result.value

    def arguments_of(self, name):
        return [words for called, *words in self.calls if called == name]

    @property
    def blocks(self):
        header = ledger.header(self.pages[CODE_SIZE : CODE_SIZE + ledger.ENTRIES])
        assert not header.is_changing
        return ledger.blocks(self.pages[CODE_SIZE + ledger.ENTRIES :][: header.entries * ledger.ENTRY])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 3000)), max_size=40))
def test_the_list_is_sorted_and_a_new_entry_replaces_those_it_overlaps(steps):
    program, expected = Program(), []
    for place, size in steps:
        span = range(512 * place, 512 * place + size)
        if size % 3:
            assert program.allocate(span.start, size) == (0, span.start)
            expected = [each for each in expected if each.span.stop <= span.start or each.span.start >= span.stop]
            expected = sorted([*expected, Block(span)], key=lambda each: each.span.start)
        else:
            assert program.call("cuMemFree_v2", span.start) == 0
            expected = [each._replace(is_released=True) if each.span.start == span.start else each for each in expected]
        assert program.blocks == expected


def test_an_allocation_gets_a_margin_and_is_filled():
    program = Program()
    program.allocate(4096, 10)
    assert program.arguments_of("cuMemAlloc_v2")[0][1] == 10 + MARGIN
    assert program.arguments_of("cuMemsetD32Async")[0][:3] == [4096, UNWRITTEN, 3]


def test_rows_have_their_pitch():
    program, pitch = Program(), ctypes.c_uint64()
    program.allocate(4096, ctypes.addressof(pitch), 100, 3, 4, name="cuMemAllocPitch_v2")
    assert program.blocks == [Block(range(4096, 4096 + 3 * PITCH))]


def test_a_failure_reaches_the_program_and_lists_nothing():
    program = Program()
    program.allocate(4096, 10)
    program.status = OUT_OF_MEMORY
    assert (program.allocate(8192, 10)[0], program.call("cuMemFree_v2", 4096)) == (OUT_OF_MEMORY, OUT_OF_MEMORY)
    assert program.blocks == [Block(range(4096, 4106))]


def test_a_streams_memory_is_released_after_its_kernels_and_a_graphs_is_not_listed():
    program = Program()
    program.allocate(4096, 8, 0, name="cuMemAllocAsync_ptsz")
    program.call("cuMemFreeAsync_ptsz", 4096, 0)
    assert [words[0] for words in program.arguments_of("cuStreamSynchronize")] == [2]
    program.captures = True
    program.allocate(8192, 8, 77, name="cuMemAllocAsync")
    assert program.arguments_of("cuMemAllocAsync")[0][1:3] == [8, 77]
    assert program.blocks == [Block(range(4096, 4104), is_released=True, is_pooled=True)]


def test_an_address_between_two_buffers_is_blamed_on_the_likelier():
    first, second = Block(range(1024)), Block(range(2048, 3072))
    found = [nearest(address, [first, second]) for address in (1024, 1600, 2044, 1 << 40)]
    assert found == [first, first, second, None]
