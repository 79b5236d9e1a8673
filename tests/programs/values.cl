// Kernels whose values a debugger easily gets wrong. They take the example host's arguments.
#define ARGUMENTS global float *in, global float *out, int width, int height
#define LIMIT (STEP * 2)
#define SQUARE(x) ((x) * (x))
#ifndef STEP
#define STEP 5
#endif

kernel void shadow(ARGUMENTS) {
    int place = get_local_id(0);
    int t = 100 + place;
    for (int round = 0; round < 2; round++) {
        if (place == 3) {
            int t = -7;
            float mine = in[place] + t;
            out[place] = mine;  // INNER
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // ROUND
    }
    out[place] = t;
}

float total(local float *tile, int place) {
    for (int distance = 4; distance > 0; distance /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);  // IN_LOOP
        if (place < distance) tile[place] += tile[place + distance];  // ADD
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // LAST
    return tile[0];
}

kernel void summed(ARGUMENTS) {
    local float tile[8];
    int place = get_local_id(0);
    int clamped = clamp((int)get_global_id(0), 2, 50);  // CLAMP
    uchar4 pixel = (uchar4)(200, 13, 0, 255);
    struct { uchar4 colour; char name[3]; } label = {pixel, "ab"};
    tile[place] = clamped;
    out[get_global_id(0)] = total(tile, place) + pixel.x + label.colour.y;  // CALL
}

kernel void maths(ARGUMENTS) {
    int item = get_global_id(0), minus = -3;
    uint mask = 0xf0;
    float error = item == width - 3 ? -2.5f : 0.001f, nothing = NAN;
    float4 colour = (float4)(3, -4, 0, item);
    switch (item % 6) { case 0: case 1: out[item] = 1; break; case 2: out[item] = 4; break; case 3: case 5: out[item] = 9; }
    out[item] = error + minus + mask + colour.x + isnan(nothing);  // MATHS
}
#undef LIMIT
#define LIMIT 0

int spread(int mine) {
    int second = sub_group_broadcast(mine, 1);  // BROADCAST
    return second + mine;  // SPREAD
}

kernel __attribute__((intel_reqd_sub_group_size(8))) void lanes(ARGUMENTS) {
    int item = get_global_id(0);  // ITEM
    float sum = sub_group_reduce_add((float)item);  // REDUCE
    int both = spread(item);  // SPREADING
    out[item] = sum + both;  // STORE
}

kernel void counting(ARGUMENTS) {
    global int *counter = (global int *)out;
    atomic_inc(counter);  // COUNT
}

kernel void wild(ARGUMENTS) {
    *(global float *)(0xabababababababa0UL + 4 * get_global_id(0)) = 1;
}

kernel void parent(ARGUMENTS) {
    enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(16), ^{
        int child = get_global_id(0);
        out[child] = child;  // CHILD
    });
}

typedef struct { long first, second; } Pair;

int after_all(int value) {
    barrier(CLK_LOCAL_MEM_FENCE);
    return value + 1;
}

kernel void declared_late(ARGUMENTS) {
    int lane = get_local_id(0);
    Pair early = {lane, 2};
    for (int round = 0; round < 2; round++) {
        int next = after_all(lane + round);  // BEFORE_DECLARATIONS
        Pair pair = {next, round};
        long table[3] = {next, 1, 2};
        long idle[2];
        out[lane] = pair.first + table[round] + early.second;  // AFTER_DECLARATIONS
    }
}
