// Kernels for the tests of probes. Usage: probed MODE [BLOCKS [THREADS [LAUNCHES]]]
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

enum Colour { RED, GREEN, BLUE };
struct Tagged { char tag; };
struct Cell : Tagged { float weights[2]; struct { short low, high; } span; };
struct Settings { int scale; float table[4]; };

__device__ int bias = 3;
__constant__ int steps[4] = {1, 10, 100, 1000};

__device__ __noinline__ int folded(const Cell& cell, const int* row, int turn) {
    int sum = cell.span.low + row[turn];
    return sum % 7;  // FOLDED
}

__global__ void mixed(const float* in, float* out, Settings settings) {
    __shared__ int tile[64];
    int item = blockIdx.x * blockDim.x + threadIdx.x;
    signed char c = item * 37; unsigned char b = item * 91; short s = 900 - item * 70;
    int n = item - 5, big = 16777215 + item;
    unsigned int u = 3 - item; long l = -5000000000 * n; unsigned long g = item;
    float f = 16777216.0f / n; double d = n / 4.0;
    Cell cell; cell.tag = item % 3; cell.weights[0] = item; cell.weights[1] = -f; cell.span = {short(n), s};
    Cell* own = &cell;
    float4 quad = make_float4(item, 1, d, 0.0f / n);
    int pairs[2][3] = {{item, 1, 2}, {3, n, 5}};
    Colour colour = Colour(item % 3);
    tile[threadIdx.x] = item * item;
    long total = 0;
    for (int turn = 0; turn < 2; turn++) {
        __syncthreads();
        total += 1;  // AT0
        total += 2;  // AT1
        total += 3;  // AT2
        total += 4;  // AT3
        total += 5;  // AT4
        total += 6;  // AT5
        total += 7;  // AT6
        total += 8;  // AT7
        total += folded(cell, pairs[1], turn);
    }
    total += c + b + s + n + big + u + l + g + (f > d) + own->tag + quad.x + colour + bias + steps[item % 4];
    out[item] = (total + tile[blockDim.x - 1 - threadIdx.x] + settings.scale) % 1000 + in[item];
}

__global__ void ratio(const float* in, float* out, int count) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= count) return;  // BOUND
    float distance = in[cell] - in[count - 3];
    float quotient = distance / distance;
    out[cell] = quotient;  // RATIO
}

__global__ void advance(float* out, int step) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    out[cell] += step;  // ADVANCE
}

template <typename Work>
__global__ void each(Work work) {
    work(blockIdx.x * blockDim.x + threadIdx.x);
}

int main(int argc, char** argv) {
    std::string mode = argv[1];
    auto number = [&](int index, int fallback) { return argc > index ? atoi(argv[index]) : fallback; };
    int blocks = number(2, 2), threads = number(3, 8), launches = number(4, 1), count = blocks * threads;
    std::vector<float> host(count);
    for (int i = 0; i < count; i++) host[i] = i;
    float *in, *out;
    cudaMalloc(&in, count * sizeof(float));
    cudaMalloc(&out, count * sizeof(float));
    cudaMemcpy(in, host.data(), count * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemset(out, 0, count * sizeof(float));
    cudaStream_t stream;  // ALLOCATED
    cudaStreamCreate(&stream);
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    if (mode == "graph") {
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        for (int step = 0; step < 2; step++) advance<<<blocks, threads, 0, stream>>>(out, step);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&replay, graph, 0);
    }
    for (int launch = 0; launch < launches; launch++) {
        if (mode == "mixed") mixed<<<blocks, threads>>>(in, out, {launch, {0.5f, 1.5f, 2.5f, 3.5f}});
        if (mode == "ratio") ratio<<<blocks, threads>>>(in, out, count);
        if (mode == "advance") advance<<<blocks, threads>>>(out, launch);
        if (mode == "graph") cudaGraphLaunch(replay, stream);
        if (mode == "lambda")
            each<<<blocks, threads>>>([=] __device__(int cell) {
                out[cell] = in[cell] * launch;  // LAMBDA
            });
        if (mode == "freed") {
            float* own;
            cudaMalloc(&own, 64 << 20);
            ratio<<<blocks, threads>>>(own, out, count);
            cudaFree(own);
            ratio<<<1, 1>>>(own, out, 0);
        }
        if (mode == "reset") {
            advance<<<blocks, threads>>>(out, launch);
            cudaDeviceSynchronize();
            cudaDeviceReset();
            cudaMalloc(&out, count * sizeof(float));
            cudaMemset(out, 0, count * sizeof(float));
        }
    }
    cudaError_t status = cudaDeviceSynchronize();
    cudaMemcpy(host.data(), out, count * sizeof(float), cudaMemcpyDeviceToHost);
    double sum = 0;
    for (float value : host) sum += value == value ? value : 0;
    printf("%s, sum %.17g\n", cudaGetErrorString(status), sum);
    return status != cudaSuccess;
}
