// Kernels for examples/opencl/host.c, which passes (in, out, width, height) with in[i] = i.
#define ARGUMENTS __global const float *in, __global float *out, int width, int height

int twice(int value)
{
    int doubled = 2 * value;  // TWICE
    return doubled;
}

int index_of(int width, int height)
{
    return (get_global_id(2) * height + get_global_id(1)) * width + get_global_id(0);
}

__kernel void plain(ARGUMENTS)
{  // OPENING
    int cell = index_of(width, height);  // FIRST
    float4 quad = (float4)(cell, 1, 2, 3);
    int result = twice(cell);  // CALL
    for (int turn = 0; turn < 2; turn++)
        result += turn;  // LOOP
    out[cell] = result + quad.y;  // STORE
}  // CLOSING

__kernel void mirror(ARGUMENTS)
{
    __local float tile[256];
    int lid = (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);  // START
    int cell = index_of(width, height);
    int dead = cell * 3;
    int pair[2] = {cell, 7};
    tile[lid] = in[cell] + dead - 3 * pair[0];  // TILE
    barrier(CLK_LOCAL_MEM_FENCE);  // BARRIER
    float other = tile[get_local_size(0) * get_local_size(1) * get_local_size(2) - 1 - lid];  // AFTER
    other += twice(0);  // BETWEEN
    barrier(CLK_LOCAL_MEM_FENCE);  // SECOND
    out[cell] = other;  // LAST
}  // END

float exchange(__local float *tile, int lid, float mine)
{
    tile[lid] = mine;  // GIVE
    barrier(CLK_LOCAL_MEM_FENCE);  // MEET
    return tile[get_local_size(0) - 1 - lid];  // TAKE
}

__kernel void nested(ARGUMENTS)
{
    __local float tile[256];
    int cell = index_of(width, height);
    int gone = cell * 3;
    float got = exchange(tile, get_local_id(0), gone);  // EXCHANGE
    out[cell] = got;  // EXCHANGED
}

__kernel void reduce(ARGUMENTS)
{
    __local float sums[256];
    int lid = get_local_id(0);
    sums[lid] = in[get_global_id(0)];
    for (int span = get_local_size(0) / 2; span > 0; span /= 2) {  // HALVE
        barrier(CLK_LOCAL_MEM_FENCE);  // ROUND
        if (lid < span)  // TEST
            sums[lid] += sums[lid + span];  // ADD
    }
    if (lid == 0)  // DONE
        out[get_group_id(0)] = sums[0];
}

__kernel void spin(ARGUMENTS)
{
    int cell = index_of(width, height);
    volatile long turns = 0;
    while (cell == 5 && ((volatile __global float *)out)[0] == 0)
        turns++;  // SPIN
    out[cell] = cell;  // SPUN
}

__kernel void crash(ARGUMENTS)
{
    int cell = index_of(width, height);
    __global float *target = cell == 53 ? (__global float *)16 : out + cell;
    *target = 1;  // CRASH
}

__kernel void deep(ARGUMENTS)
{
    int cell = index_of(width, height);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[cell] = cell;  // DEEP
}

// The first items of two launches wait for each other.
__kernel void meet(ARGUMENTS)
{
    volatile __global int *arrived = (volatile __global int *)out;
    if (get_global_id(0) == 0) {
        atomic_inc(arrived);
        while (*arrived < 2) {}
        width += 0;  // MET
    }
    for (int turn = 0; turn < 50; turn++)
        height += width;  // TOGETHER
}
