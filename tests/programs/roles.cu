// Warps with roles that wait in inlined helpers, for ever: the loader stops one round early. A fifth warp traps, for a core file.
__device__ __forceinline__ void meet(int id, int count) {
    asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(count) : "memory");  // MEET
}

__device__ __forceinline__ void await(volatile int* flag, int value) {
    while (*flag < value) {}  // AWAIT
}

__global__ void roles(int rounds, int* out) {
    __shared__ volatile int loaded, drained;
    int warp = threadIdx.x / 32;
    if (threadIdx.x == 0) loaded = drained = 0;
    __syncthreads();
    if (warp == 0) {
        for (int round = 1; round < rounds; round++) loaded = round;
        await(&drained, 1);  // LOADER
    } else if (warp == 1) {
        await(&loaded, rounds);  // WORKER
        meet(1, 96);
    } else if (warp < 4) {
        meet(1, 96);  // WRITERS
        out[threadIdx.x] = loaded;
        drained = 1;
    } else {
        for (long long start = clock64(); clock64() - start < 10000000;) {}
        __trap();  // TRAP
    }
}

int main() {
    int* out;
    cudaMalloc(&out, 1024);
    roles<<<1, 160>>>(3, out);
    return cudaDeviceSynchronize();
}
