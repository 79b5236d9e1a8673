// For examples/opencl/host.c. Every item counts the rounds, until the last cell of `out` is set from outside.
__kernel void rounds(__global const float *in, __global float *out, int width, int height)
{
    __local int is_over;
    int cell = get_global_id(0), own = 0;
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        own += cell;
        if (cell >= 0)
            own += 1;  // ADD
        if (cell == 0)
            is_over = ((volatile __global float *)out)[width - 1] != 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        own -= cell;
    } while (!is_over);
    __local int first;
    if (cell == 0)
        first = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[cell] = own == first;  // LAST
}
