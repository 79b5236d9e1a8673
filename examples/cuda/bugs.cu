// Three kernels with one bug each. Usage: bugs hang|sinc|fill
#include <cstdio>
#include <cstring>

// Each thread adds up the cells to its right, then reads its left neighbour's sum.
__global__ void hang(float* out) {
    __shared__ float sums[64];
    size_t lane = threadIdx.x;
    float sum = 0;
    for (size_t left = 62 - lane; left > 0; left--) sum += out[(lane + left) % 64];  // COUNT
    sums[lane] = sum;
    __syncthreads();  // MEET
    out[lane] = sums[(lane + 63) % 64];
}

// sin(x) / x, centred on cell 40.
__global__ void sinc(float* out) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    float x = (cell - 40) / 8.0f;
    float y = sinf(x) / x;
    out[cell] = y;  // SINC
}

// Each thread fills its own four cells with its number.
__global__ void fill(float* out) {
    int item = blockIdx.x * blockDim.x + threadIdx.x;  // FILL
    for (int i = 1; i <= 4; i++)
        out[4 * item + i] = item + 1;  // WRITE
}

int main(int argc, char** argv) {
    float* out;
    cudaMalloc(&out, 1 << 22);
    cudaMemset(out, 0, 1 << 22);
    const char* bug = argc > 1 ? argv[1] : "";  // ALLOCATED
    if (!strcmp(bug, "hang")) hang<<<1, 64>>>(out);
    if (!strcmp(bug, "sinc")) sinc<<<2, 32>>>(out);
    if (!strcmp(bug, "fill")) fill<<<2, 32>>>(out);
    cudaError_t status = cudaDeviceSynchronize();
    puts(cudaGetErrorString(status));  // FINISHED
}
