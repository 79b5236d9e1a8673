// A value of each kind that a probe can record, different in each of 256 work-items.
typedef enum { IDLE, BUSY, DONE = 5, FAILED = -1 } State;
typedef enum { NORTH = 1, EAST = 2, UP = 8 } Sides;
typedef struct { float3 position; float mass; int id; } Body;
typedef struct { Body body; uchar tag; State state; bool is_new; struct { short low, high; } span; } Cell;
union Bits { float real; uint whole; };
struct Named { char name[4]; };
struct Anonymous { int first; union { int second; float third; }; };

__kernel void shown(__global const float *in, __global float *out, int width, int height)
{
    int item = get_global_id(0);
    float4 quad = (float4)(item, 0.1f * item, -0.0f, 0.0f / (item % 2));
    uchar4 pixel = (uchar4)(item, 65, 0, 255 - item);
    char2 pair = (char2)(item, -item);
    long16 wide = (long16)(item);
    double thirds[16];
    int runs[16], square[2][2] = {{item, 1}, {2, -item}}, many[17] = {item};
    for (int index = 0; index < 16; index++) {
        runs[index] = index < item % 17;
        thirds[index] = item * index / 3.0;
    }
    char letter = item;
    uchar byte = item;
    bool is_odd = item % 2;
    State state = item % 8 - 1;
    Sides sides = item % 32;
    Body body = {quad.xyz, 2.5f, item}, bodies[2] = {body, body}, *own = &body;
    Cell cell = {body, item, state, is_odd, {item, -item}};
    union Bits bits = {item};
    __global const float *nowhere = (__global const float *)(16L * item);
    struct Named named = {{'a', 'b', 0, item}};
    struct Anonymous anonymous = {item, {2}};
    out[item] = in[item] + quad.x + pixel.x + pair.x + wide.s0 + thirds[1] + runs[0] + square[0][0] + many[0];  // STORE
    out[item] += letter + byte + sides + bodies[1].id + own->id + cell.tag + bits.real + (long)nowhere;
    out[item] += named.name[0] + anonymous.first;
}
