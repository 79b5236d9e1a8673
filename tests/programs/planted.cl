// Planted bugs, for checked.c. Each kernel is sound if `bug` is 0. `in[i]` is i; `fresh` is as new, and as long.
// A comment that is a kernel's name marks the line of its finding, and one that adds `other` the other side's.
#define KERNEL(name) __kernel void name(__global float *in, __global float *out, __global float *fresh, \
                                        __local float *given, int n, int bug)
#define IDS int i = get_global_id(0), lane = get_local_id(0), size = get_local_size(0)

__constant float weights[3] = {1, 2, 1};
typedef struct { float x, y; } Pair;

// memory

KERNEL(write_past_the_end)
{
    IDS;
    if (i + 1 < n + bug)
        out[i + 1] = in[i];  // write_past_the_end
}

KERNEL(read_before_the_start)
{
    IDS;
    if (i >= 1 - bug)
        out[i] = in[i - 1];  // read_before_the_start
}

KERNEL(write_into_another_buffer)
{
    IDS;
    long distance = bug && i == 77 ? fresh - in : 0;
    in[distance + i] = 1;  // write_into_another_buffer
}

KERNEL(local_array_overrun)
{
    IDS;
    __local float tile[32], next[32];
    next[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    tile[lane + (bug && i == 95)] = i;  // local_array_overrun
    out[i] = next[lane];
}

KERNEL(local_argument_overrun)
{
    IDS;
    if (lane < 31 + (bug && i == 63))
        given[lane] = i;  // local_argument_overrun
}

KERNEL(private_array_overrun)
{
    IDS;
    float window[4] = {1, 2, 3, 4};
    out[i] = window[i == 9 ? 3 + bug : 0];  // private_array_overrun
}

KERNEL(constant_overrun)
{
    IDS;
    out[i] = weights[i == 70 ? 2 + bug : 0];  // constant_overrun
}

float fetch(__global const float *cell)
{
    return *cell;  // overrun_in_a_helper
}

KERNEL(overrun_in_a_helper)
{
    IDS;
    out[i] = fetch(in + i + (i == 100) * bug * 30);
}

KERNEL(pointer_walks_off)
{
    IDS;
    __global float *end = in + n, *before = in - 100000;
    float sum = end[-1] + before[100000 + i];
    for (__global float *cell = in + i; cell < end + (i == 120) * bug; cell++)
        sum += *cell;  // pointer_walks_off
    out[i] = sum;
}

KERNEL(vector_load_overrun)
{
    IDS;
    if (i < n - 3 + bug)
        out[i] = vload4(0, in + i).w;  // vector_load_overrun
}

KERNEL(atomic_overrun)
{
    IDS;
    atomic_inc((__global int *)out + i + (i == n - 1) * bug);  // atomic_overrun
}

KERNEL(struct_overrun)
{
    IDS;
    if (i < n / 2 + bug) {
        Pair pair = ((__global Pair *)in)[i];  // struct_overrun
        out[i] = pair.x;
    }
}

KERNEL(sub_buffer_overrun)
{
    IDS;
    __global float *cell = fresh + i + (i == 127) * bug, *end = in + n;
    *cell = end[-1];  // sub_buffer_overrun
}

KERNEL(into_the_next_sub_buffer)
{
    IDS;
    out[i] = in[i + (i == 127) * bug];  // into_the_next_sub_buffer
}

KERNEL(sub_buffer_beside_its_whole)
{
    IDS;
    fresh[3 * n + i + (i == 127) * bug] = in[i];  // sub_buffer_beside_its_whole
}

float total(const float *cell, int count)
{
    float sum = 0;
    while (count--)
        sum += *cell++;  // private_array_passed_on
    return sum;
}

float tail(const float *cells, int count)
{
    return total(cells + 1, count - 1);
}

KERNEL(private_array_passed_on)
{
    IDS;
    float pair[2] = {i, 1}, window[4] = {1, 2, 3, 4};
    float *either = i % 2 ? pair : window, *other = pair;
    if (i % 3)
        other = window;
    out[i] = total(pair, 2) + total(either, 4 - i % 2 * 2) + total(other, i % 3 ? 4 : 2) + total(window + 3, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] += tail(window, 4 + (i == 11) * bug);
}

float weighted(__constant float *table, int index)
{
    return table[index];  // constant_passed_on
}

KERNEL(constant_passed_on)
{
    IDS;
    out[i] = weighted(weights, i == 71 ? 2 + bug : 0);
}

// race

KERNEL(read_before_the_barrier)
{
    IDS;
    __local float tile[32];
    tile[lane] = in[i];  // read_before_the_barrier other
    if (!bug || get_group_id(0) != 2)
        barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[max(lane - 1, 0)];  // read_before_the_barrier
}

KERNEL(write_before_the_barrier)
{
    IDS;
    __local float tile[32];
    tile[lane] = in[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    float right = tile[min(lane + 1, 31)];  // write_before_the_barrier other
    if (!bug || get_group_id(0) != 1)
        barrier(CLK_LOCAL_MEM_FENCE);
    tile[lane] = right;  // write_before_the_barrier
}

KERNEL(two_writers)
{
    IDS;
    out[i - (bug && i == 41)] = i;  // two_writers
}

KERNEL(writers_in_two_groups)
{
    IDS;
    out[bug && i == 100 ? 3 : i] = i;  // writers_in_two_groups
}

KERNEL(writers_in_a_sub_buffer)
{
    IDS;
    fresh[i - (bug && i == 43)] = in[i];  // writers_in_a_sub_buffer
}

KERNEL(count_without_an_atomic)
{
    IDS;
    __global int *count = (__global int *)out;
    if (bug && (i == 5 || i == 6))
        count[1] += 1;  // count_without_an_atomic
    else
        atomic_inc(count);
}

KERNEL(neighbours_in_one_word)
{
    IDS;
    ((__global char *)out)[i - (bug && i == 2)] = i;  // neighbours_in_one_word
}

// init

KERNEL(unwritten_buffer)
{
    IDS;
    if (!bug || i != 50)
        fresh[i] = i;
    out[i] = 2 * fresh[i];  // unwritten_buffer
}

KERNEL(unwritten_local)
{
    IDS;
    __local float tile[32];
    if (!bug || i != 71)
        tile[lane] = i;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[31 - lane];  // unwritten_local
}

KERNEL(unwritten_variable)
{
    IDS;
    float sum;
    if (!bug || i != 13)
        sum = 0;
    out[i] = sum + in[i];  // unwritten_variable
}

KERNEL(unwritten_copy)
{
    IDS;
    float copy = fresh[i];
    if (bug && i == 21)
        out[i] = copy + 1;  // unwritten_copy
}

// nan

KERNEL(zero_by_zero)
{
    IDS;
    float x = in[i] - 40;
    out[i] = x / (x + !bug * 0.5f) + NAN;  // zero_by_zero
}

KERNEL(root_of_a_negative)
{
    IDS;
    out[i] = sqrt(in[i] - bug);  // root_of_a_negative
}

KERNEL(infinity_less_infinity)
{
    IDS;
    float2 large = (float2)(NAN, i == 99 ? INFINITY : 1);
    out[i] = (large - (bug ? large : 0)).y;  // infinity_less_infinity
}

// barrier

KERNEL(return_before_the_barrier)
{
    IDS;
    if (bug && i == 94)
        return;  // return_before_the_barrier
    barrier(CLK_LOCAL_MEM_FENCE);  // return_before_the_barrier other
    out[i] = i;
}

KERNEL(barrier_in_each_branch)
{
    IDS;
    if (!bug || i != 37) {
        barrier(CLK_LOCAL_MEM_FENCE);  // barrier_in_each_branch other
        out[i] = 1;
    } else {
        out[i] = 2;
        barrier(CLK_LOCAL_MEM_FENCE);  // barrier_in_each_branch
    }
}

void meet(void)
{
    barrier(CLK_LOCAL_MEM_FENCE);
}

KERNEL(one_round_more)
{
    IDS;
    for (int round = 0; round < 3 + (bug && i == 66); round++)
        meet();  // one_round_more
    out[i] = i;
}  // one_round_more other

// Sound, though they look like bugs.

KERNEL(all_write_one_value)
{
    out[0] = 1;
}

KERNEL(components_of_one_vector)
{
    IDS;
    __global float4 *vector = (__global float4 *)fresh + i / 4;
    if (i % 4 == 0)
        vector->x = i;
    else if (i % 4 == 1)
        vector->yw = (float2)(i, in[i]);
    else if (i % 4 == 2)
        vector->z = i;
    else
        out[i] = ((__global float4 *)in)[i / 4].y;
}

KERNEL(unwritten_but_only_copied)
{
    IDS;
    if (lane < 31)
        given[lane] = fresh[i];
}

KERNEL(last_group_sums)
{
    IDS;
    __local int is_last;
    fresh[i] = i;
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (lane == 0)
        is_last = atomic_inc((__global int *)out) == get_num_groups(0) - 1;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (is_last)
        out[1 + lane] = fresh[lane] + fresh[n - 1 - lane];
}

KERNEL(sum_by_exchange)
{
    IDS;
    int old;
    do
        old = as_int(out[0]);
    while (atomic_cmpxchg((__global int *)out, old, as_int(as_float(old) + in[i])) != old);
}

__local float *cell_after_barrier(__local float *tile, int index)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    return tile + index;
}

__local float *passed_on(__local float *tile, int index)
{
    return cell_after_barrier(tile, index);
}

float root_after_barrier(float x)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    return sqrt(x);
}

float twice_after_barrier(float x)
{
    return 2 * root_after_barrier(x);
}

float after_barrier(const float *cells, int index)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    return cells[index];
}

KERNEL(arrays_cross_barriers)
{
    IDS;
    float pair[2] = {i, 1}, window[4] = {1, 2, 3, i};
    out[i] = after_barrier(pair, 1) + after_barrier(lane % 2 ? window : pair, lane % 2 * 3) + after_barrier(window, 3);
}

KERNEL(results_cross_barriers)
{
    IDS;
    __local float tile[32];
    tile[lane] = in[i];
    out[i] = in[i] * 3 + *passed_on(tile, 31 - lane) + twice_after_barrier(i) * passed_on(tile, lane / 2)[1];
}

#if __OPENCL_C_VERSION__ >= 200
KERNEL(sub_groups_meet)
{
    IDS;
    __local float tile[32];
    tile[lane] = in[i];
    sub_group_barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[lane ^ 1] + work_group_reduce_add(in[i]) + tile[31 - lane];
}
#endif

KERNEL(copied_by_the_group)
{
    IDS;
    event_t copied = async_work_group_copy(given, in + i - lane, 31, 0);
    wait_group_events(1, &copied);
    out[i] = given[(lane + 1) % 31] + 1;
}
