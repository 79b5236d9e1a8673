// Smooths the cells of each group, for examples/opencl/host.c. features.cpp is the same in SYCL.
float weight(int step)
{
    return step == 1 ? 0.5f : 0.25f;
}

__kernel void smooth(__global const float *in, __global float *out, int width, int height)
{
    __local float tile[4096];
    int lane = get_local_id(0), size = get_local_size(0), cell = get_global_id(0);
    tile[lane] = in[cell];  // LOAD
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int step = 0; step < 3; step++)
        sum += weight(step) * tile[(lane + step) % size];
    // MORE
#ifdef HANG
    while (cell == size / 2) {}
#endif
    out[cell] = sum;  // STORE
}
