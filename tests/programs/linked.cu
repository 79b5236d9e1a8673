#include <cassert>

#include "linked.cuh"

__global__ void linked(int* out) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    int sum = 0;
    for (int turn = 1; turn < 3; turn++) sum += squared(turn);
    assert(sum == 5);
    out[cell] = sum + scaled(cell);  // STORE
}

int main() {
    int *out, last;
    cudaMalloc(&out, sizeof(int) << 24);
    for (int launch = 0; launch < 2; launch++) linked<<<65536, 256>>>(out);
    cudaMemcpy(&last, out + 10, sizeof last, cudaMemcpyDeviceToHost);
    return last != 44;
}
