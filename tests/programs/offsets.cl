// For the stand-ins, which launch it on 8x2 items in groups of 4x2: from (0,0), from (100,20), and from (104,21).
__kernel void cells(__global int *out, int width)
{
    int x = get_global_id(0), y = get_global_id(1);
    out[y * width + x] = x;  // STORE
}
