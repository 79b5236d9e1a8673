// Structs that are too large for registers, in functions whose items take turns.
typedef struct { int first; long own, spare, last; } Sizes;

Sizes made(int item)
{
    Sizes result = {1, item, 3, 4};
    barrier(CLK_LOCAL_MEM_FENCE);  // MADE
    return result;  // RETURN
}

long given(Sizes sizes)
{
    long before = sizes.own;  // BEFORE
    barrier(CLK_LOCAL_MEM_FENCE);
    sizes.last += before;
    barrier(CLK_LOCAL_MEM_FENCE);
    return sizes.own + sizes.last;  // AFTER
}

__kernel void in_groups(__global const float *in, __global float *out, int width, int height)
{
    int item = get_global_id(0);
    out[item] = given(made(item));
}

__kernel void in_sub_groups(__global const float *in, __global float *out, int width, int height)
{
    int item = get_global_id(0);
    out[item] = given(made(item)) + sub_group_reduce_add(item);
}
