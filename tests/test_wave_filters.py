"""A filter that ROCgdb or Intel's GDB checks must let every matching lane through, in any later launch."""

from hypothesis import given
from hypothesis import strategies as st

from gpu_dap.model.filters import ANY, Filter
from gpu_dap.model.grid import Grid, vec3
from gpu_dap.targets.simd.conditions import Ids, filter_test

AXES = [Ids(*(f"{name}[{axis}]" for name in Ids._fields)) for axis in range(3)]


@given(st.data(), st.integers(1, 3), st.booleans())
def test_a_matching_lane_passes_and_another_item_does_not(data, dimensions, is_sycl):
    def vector(limits, lowest):
        return vec3([data.draw(st.integers(lowest, limit - 1)) for limit in limits[:dimensions]], lowest)

    def around(value):
        return data.draw(st.sampled_from([ANY, range(value, value + 1), range(max(0, value - 2), value + 2)]))

    def passes(wanted):
        first_launch = Grid((8, 1, 1), (8, 1, 1), dimensions=1, last_fastest=is_sycl)
        text = filter_test(wanted, first_launch, AXES)
        python = text.replace("(long)", "").replace("&&", "and").replace("||", "or")
        vectors = map(grid.reorder, [*ids[1:], grid.group_size, grid.size, grid.offset])
        return eval(python or "True", dict(zip(Ids._fields, vectors, strict=True)))

    grid = Grid(vector((30,) * 3, 1), vector((8,) * 3, 1), vector((9,) * 3, 0), dimensions, is_sycl)
    item = grid.from_linear(data.draw(st.integers(0, grid.total - 1)))
    ids = item, grid.group_of(item), grid.local_of(item)
    assert passes(Filter(*(tuple(map(around, each)) for each in ids), linear=around(grid.linear(item))))
    assert not passes(Filter(linear=range(grid.linear(item))))
    assert not passes(Filter(item=(range(max(item) + 1, 99), ANY, ANY)))
