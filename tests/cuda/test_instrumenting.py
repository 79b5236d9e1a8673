"""What the checks make of a module, through the real ptxas, with no GPU."""

import pytest

from gpu_dap.targets.cuda.binaries import ptx
from gpu_dap.targets.cuda.binaries.cubin import REGISTER_COUNT, Cubin
from gpu_dap.targets.cuda.checking.accesses import Access
from gpu_dap.targets.cuda.checking.instrumenting import Checked
from gpu_dap.targets.cuda.probes.coverage import guards_for
from gpu_dap.targets.cuda.probes.rebuilding import rebuild
from tests.cuda.test_architectures import SOURCE, claims
from tests.cuda.test_probes import LINKED, LINKED_PART
from tests.cuda.test_rewriting import OPTIMISED
from tests.test_checks import ALL

LEDGER, CELLS = 1 << 46, 1 << 17


async def with_checks(assembler, data):
    module, guards = guards_for(Cubin(data), [], is_checked=True)
    checked = Checked(module, frozenset(ALL), LEDGER, CELLS)
    return checked, await rebuild(assembler, module, guards, 0, False, checked)


@pytest.mark.asyncio
@pytest.mark.parametrize("flags", [("-G",), OPTIMISED], ids=["debug", "optimised"])
@pytest.mark.parametrize("architecture", ["75", "86", "90a", "100a", "120"])
async def test_every_kind_of_access_is_assembled_with_its_check(compiled, assembler, architecture, flags):
    old = Cubin(compiled(SOURCE, architecture, *flags))
    checked, rebuilt = await with_checks(assembler, old.data)
    assert set(rebuilt.sites.values()) == set(range(len(checked.notes.sites)))
    limits, new = old.of_kernels(REGISTER_COUNT), Cubin(rebuilt.cubin).of_kernels(REGISTER_COUNT)
    assert all(count <= max(64, limits[name] + 7) for name, count in new.items() if not old.bounds_its_blocks(name))
    plain = {line for line, claim in claims(architecture).items() if claim.startswith(("load global", "store global"))}
    assert plain and plain <= {each.number for each in checked.notes.lines}


@pytest.mark.asyncio
async def test_a_module_that_is_linked_from_several_files(compiled, assembler):
    checked, _ = await with_checks(assembler, compiled(LINKED, 90, "-G", "-rdc=true", "-dlink", str(LINKED_PART)))
    assert {each.file for each in checked.notes.lines} >= {str(LINKED), str(LINKED_PART)}


def sites_of(compiled, tmp_path, name, statements, flags, check):
    source = tmp_path / f"{name}.cu"
    source.write_text(
        "__global__ void kernel(float* out, int i, int j) {\n"
        "__shared__ char first[8], second[16]; __shared__ float wide[4];\n"
        f"{statements}\n}}"
    )
    module = ptx.Module(Cubin(compiled(source, 90, *flags)))
    checked = Checked(module, frozenset([check]), LEDGER, CELLS)
    return [each.what for each in checked.notes.sites if each.what], "".join(
        checked.edits(module.units[0]).replaced.values()
    )


@pytest.mark.parametrize("flags", [("-G",), OPTIMISED], ids=["debug", "optimised"])
@pytest.mark.parametrize(
    ("name", "statements", "sizes"),
    [
        ("direct", "first[i] = 1; __syncthreads(); *out = first[j];", [8, 8, None]),
        ("walking", "volatile char* p = second;\n#pragma unroll 1\nwhile (i--) *p++ = 1;", [16]),
        ("either", "volatile char* p = i ? first : second; p[j] = 1;", [None]),
        ("distance", "volatile char* p = i ? first : second; ((char*)out)[first + 8 - p] = 1;", [None]),
        ("private", "volatile int own[4]; own[i] = 1; *out = own[j];", [None]),
    ],
)
def test_an_access_has_a_variables_bounds_only_if_it_surely_comes_from_that(
    compiled, tmp_path, name, statements, sizes, flags
):
    found, _ = sites_of(compiled, tmp_path, name, statements, flags, "memory")
    assert [each.variable and each.variable.size for each in found if isinstance(each, Access)] == sizes


@pytest.mark.parametrize(
    ("name", "statements", "names", "is_deferred"),
    [
        ("stored", "*out = out[i] / out[j];", ["/"], False),
        ("chosen", "float x = out[i], y = x * out[j]; out[1] = x > 0 ? y : 1;", ["*"], True),
        ("whole", "*out = i / j;", [], False),
    ],
)
def test_a_nan_that_may_be_discarded_counts_only_once_it_is_kept(
    compiled, tmp_path, name, statements, names, is_deferred
):
    found, text = sites_of(compiled, tmp_path, name, statements, OPTIMISED, "nan")
    assert ([each.name for each in found], "mov.b64 %gpu_dap_made0" in text) == (names, is_deferred)


def test_a_maths_function_is_one_operation_in_a_debug_build(compiled, tmp_path):
    found, _ = sites_of(compiled, tmp_path, "maths", "*out = powf(out[i], 0.5f);", ("-G",), "nan")
    assert [(each.name, len(each.operands)) for each in found] == [("powf", 2)]
