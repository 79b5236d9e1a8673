// A recursion that takes nearly all of its stack. Usage: snug BYTES [LIMIT]
#include <cstdlib>

__device__ int descend(const char* top, int bytes, int depth) {
    volatile char here = depth;
    int below = top - &here < bytes ? descend(top, bytes, depth + 1) : 0;
    return below + here;  // RETURN
}

__global__ void walk(int* out, int bytes) {
    char top;
    out[threadIdx.x] = descend(&top, bytes, 0);
}

int main(int argc, char** argv) {
    int* out;
    if (argc > 2) cudaDeviceSetLimit(cudaLimitStackSize, atoi(argv[2]));
    cudaMalloc(&out, 256);
    walk<<<1, 64>>>(out, atoi(argv[1]));
    return cudaDeviceSynchronize();
}
