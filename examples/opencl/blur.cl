// A 3 x 3 blur. Each work-item computes one cell.
float weight(int dx, int dy)
{
    return dx == 0 && dy == 0 ? 0.5f : 0.0625f;
}

__kernel void blur(__global const float *in, __global float *out, int width, int height)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    int cell = y * width + x;
    float centre = in[cell];
    float sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += weight(dx, dy) * in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    out[cell] = sum - centre;
}
