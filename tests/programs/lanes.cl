// The kernels of examples/cuda/lanes.cu, for examples/opencl/host.c, which passes in[i] = i.
#define ARGUMENTS __global const float *in, __global float *out, int width, int height

typedef struct { float x, y; int tag; } Point;

int twice(int value)
{
    return 2 * value;  // TWICE
}

__kernel void diverge(ARGUMENTS)
{
    __local int tile[1024];
    int gid = get_global_id(0);
    int near[4] = {gid, gid + 1, gid + 2, gid + 3};
    Point p = {gid * 0.5f, -1.0f, 2};
    tile[get_local_id(0)] = 100 + in[gid];  // TILE
    barrier(CLK_LOCAL_MEM_FENCE);  // BARRIER
    int result = tile[get_local_size(0) - 1 - get_local_id(0)];  // AFTER
    if (gid % 2 == 0) {
        result += twice(near[0]);  // EVEN
        result += p.tag;
    } else {
        result -= near[1];  // ODD
        result -= p.tag;
    }
    out[gid] = result;  // JOINED
}

__kernel void fault(ARGUMENTS)
{
    int gid = get_global_id(0);
    __global float *target = gid == 53 ? (__global float *)0x10 : out + gid;
    *target = gid;  // FAULT
}

__kernel void spin(ARGUMENTS)
{
    volatile long turns = 0;
    while (*(volatile __global const float *)in != -1) turns++;  // SPIN
}
