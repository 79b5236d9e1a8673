// A block whose second warp is still far from the barrier when the first reaches it.
__global__ void straggle(int* out) {
    int sum = 0;
    for (int turn = 0; turn < threadIdx.x / 32 * 2000000; turn++)
        sum += turn & 1;
    sum += 1;  // BEFORE
    sum += 2;
    __syncthreads();  // BARRIER
    sum += 4;  // AFTER
    out[threadIdx.x] = sum;  // LAST
}

int main() {
    int* out;
    cudaMalloc(&out, 64 * sizeof(int));
    straggle<<<1, 64>>>(out);
    return cudaDeviceSynchronize();
}
