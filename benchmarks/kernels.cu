// Usage: kernels ratio|steps|product|wave|copy
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

constexpr int MANY = 1 << 24, SIDE = 1024, TILE = 16;

__global__ void ratio(const float* in, float* out, int count) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    float distance = in[cell] - in[count - 1000];
    float quotient = distance / distance;
    out[cell] = quotient;  // RATIO
}

__global__ void relax(float* cells, float rate) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    cells[cell] += rate * (1 - cells[cell]);  // RELAX
}

__global__ void product(const float* a, const float* b, float* c) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
    float sum = 0;
    for (int start = 0; start < SIDE; start += TILE) {
        left[threadIdx.y][threadIdx.x] = a[row * SIDE + start + threadIdx.x];
        right[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * SIDE + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) {
            sum += left[threadIdx.y][k] * right[k][threadIdx.x];  // PRODUCT
        }
        __syncthreads();
    }
    c[row * SIDE + column] = sum;
}

__global__ void wave(float* out) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    float height = sinf(cell * 0.001f);
    float2 point = {cell * 0.001f, height};
    out[cell] = point.y;  // WAVE
}

__global__ void copy(const float* in, float* out) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    out[cell] = in[cell];
}

int main(int argc, char** argv) {
    std::string mode = argv[1];
    std::vector<float> host(mode == "ratio" ? MANY : SIDE * SIDE);
    for (size_t i = 0; i < host.size(); i++) host[i] = i;
    float *in, *out;
    cudaMalloc(&in, MANY * sizeof(float));
    cudaMalloc(&out, MANY * sizeof(float));
    cudaMemcpy(in, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemset(out, 0, MANY * sizeof(float));
    dim3 tiles(SIDE / TILE, SIDE / TILE), tile(TILE, TILE);  // READY
    if (mode == "ratio") ratio<<<MANY / 256, 256>>>(in, out, MANY);
    if (mode == "steps")
        for (int step = 0; step < 2000; step++) relax<<<256, 256>>>(out, 0.001f * (step + 1));
    if (mode == "product") product<<<tiles, tile>>>(in, in, out);
    if (mode == "wave") wave<<<SIDE * SIDE / 256, 256>>>(out);
    if (mode == "copy") {
        cudaMalloc(&out, (MANY - 1) * sizeof(float));
        copy<<<MANY / 256, 256>>>(in, out);
    }
    return cudaDeviceSynchronize();
}
