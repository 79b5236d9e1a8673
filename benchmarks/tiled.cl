// A 3 x 3 blur within each group's tile, for groups of 16 x 16.
__kernel void blur(__global const float *in, __global float *out, int width, int height)
{
    __local float tile[16][16];
    int x = get_local_id(0), y = get_local_id(1);
    int cell = get_global_id(1) * width + get_global_id(0);
    tile[y][x] = in[cell];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += tile[clamp(y + dy, 0, 15)][clamp(x + dx, 0, 15)];
    out[cell] = sum / 9;
}
