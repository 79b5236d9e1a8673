// One lane recurses deeper than the default device stack allows.
__device__ __noinline__ int descend(int levels) {
    volatile int scratch[16];
    scratch[levels & 15] = levels;
    return levels ? descend(levels - 1) + scratch[levels & 15] : 0;  // DESCEND
}

__global__ void walk(int* out) { out[threadIdx.x] = descend(threadIdx.x == 37 ? 5000 : 1); }

int main() {
    int* out;
    cudaMalloc(&out, 256);
    walk<<<1, 64>>>(out);
    return cudaDeviceSynchronize();
}
