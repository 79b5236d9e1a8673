// Numbers for the maths functions of probes, and lines to log them at.
#include <cmath>

__constant__ float given[16] = {0,  -0.0f, 1,    -1,     0.1f,  2.5f,     3.14159274f, -7.5f,
                                88, 27,    -104, 1e-40f, 1e13f, INFINITY, -INFINITY,   NAN};

__global__ void maths(double* out) {
    int item = threadIdx.x, n = (item - 3) * 0x1230040;
    long l = n * 0x10001L;
    float x = given[item], y = given[(5 * item + 2) % 16];
    double d = x / 3.0, e = y;
    out[item] = 0;  // AT0
    out[item] = 1;  // AT1
    out[item] = 2;  // AT2
    out[item] = 3;  // AT3
    out[item] = 4;  // AT4
    out[item] = 5;  // AT5
    out[item] = 6;  // AT6
    out[item] = x + y + d + e + n + l;
}

int main() {
    double* out;
    cudaMalloc(&out, 16 * sizeof(double));
    maths<<<1, 16>>>(out);
    return cudaDeviceSynchronize();
}
