// Functions for conditions to call.
typedef float real;
typedef struct { int count; float weights[3]; } Cell;
__constant float table[4] = {0.1f, 0.2f, 0.3f, 0.7f};

float gelu(real x) { return 0.5f * x * (1 + tanh(0.7978845f * (x + 0.044715f * x * x * x))); }
bool is_odd(char n) { return n & 1; }
short narrowed(unsigned char b, bool flip, double d, long l) { return flip ? b * 300 : d + l; }
int get_parity(int axis) { return get_global_id(axis) % 2; }

int collatz(unsigned n)
{
    int steps = 0;  // STEPS
    for (n++; n != 1; steps++)
        n = is_odd(n) ? 3 * n + 1 : n / 2;
    return steps;
}

void fill(float *to, int count, __global const float *from)
{
    do to[count - 1] = from[count - 1] * table[count - 1]; while (--count);
}

float window(__global const float *in, const Cell *cell)
{
    float own[4];
    fill(own, 4, in);
    return own[cell->count % 4] + cell->weights[1];
}

int named(int n)
{
    switch (n % 6) {
    case 0: return 11;
    case 1: n += 5;
    case 2: return n;
    case 3: return -n;
    case 4: return n * n;
    }
    return 0;
}

float wide(float x)
{
    float16 all = (float16)(x) * (float16)(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16);
    return sin(all).sf;
}

int bump(int *count, int n) { return n % 4 == 3 ? ++*count : 0; }
int split(float x, float *whole) { return fract(x, whole) > 0.4f; }
int stuck(int n) { while (n == 5) {} return 0; }

__kernel void called(__global const float *in, __global float *out, int width, int height)
{
    int item = get_global_id(0), count = 0;
    float x = item % 64 / 7.0f - 3, y = gelu(x), whole = 0;
    Cell cell = {item, {1, x, 3}};
    float16 all = (float16)(x);
    if (width < 0)
        barrier(CLK_LOCAL_MEM_FENCE);
    all = all * 3 +
          (float16)(y) * in[item];  // MIDDLE
    out[item] = all.sf + count + whole;  // STORE
    if (width < 0)
        out[item] = narrowed(1, 1, 1, 1) + get_parity(0) + collatz(1) + window(in, &cell) + named(1) +
                    wide(1) + bump(&count, 1) + split(1, &whole) + stuck(1);
}
