// Kernels for the live CUDA tests. Usage: features MODE
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/device_vector.h>
#include <unistd.h>

#include <cstdio>
#include <string>

template <typename T>
__device__ __forceinline__ T squared(T value) {
    return value * value;  // INLINED
}

template <typename T>
__global__ void square(T* data) {
    T value = data[threadIdx.x];
    data[threadIdx.x] = squared(value);  // TEMPLATE
}

template <typename T>
__global__ void never_instantiated(T* data) {
    data[0] = 0;  // UNUSED
}

__global__ void types(float* data) {
    extern __shared__ float dynamic[];
    int lane = threadIdx.x;
    dynamic[lane] = 10 + lane;
    __half small = __float2half(lane + 0.5f);
    __nv_bfloat16 brain = __float2bfloat16(lane + 0.25f);
    float4 quad = make_float4(lane, 1, 2, 3);
    __syncthreads();
    data[lane] += dynamic[lane] + __half2float(small) + __bfloat162float(brain) + quad.x + lane;  // TYPES
}

__global__ void late(int* out, int rounds) {
    int gid = blockIdx.x * blockDim.x + threadIdx.x;
    long start = clock64();
    if (gid / 32 % 3 == 2)
        while (clock64() - start < 20000000) {}
    int sum = 0;  // ARRIVED
    for (int round = 0; round < rounds; round++)
        sum += round + gid;  // LOOP
    out[gid] = sum;  // STORE
}

__global__ void wait_for(volatile int* flag, int tag) {
    while (*flag == 0)
        __nanosleep(tag);  // WAIT
}

int main(int argc, char** argv) {
    std::string mode = argv[1];
    thrust::device_vector<float> numbers(32);
    for (int i = 0; i < 32; i++) numbers[i] = 100 + i;
    float* data = thrust::raw_pointer_cast(numbers.data());
    int* ints;
    cudaMalloc(&ints, 1 << 22);
    cudaMemset(ints, 0, 1 << 22);  // READY
    if (mode == "types") types<<<1, 32, 32 * sizeof(float)>>>(data);
    if (mode == "templates") {
        square<<<1, 32>>>(data);
        square<<<1, 32>>>(ints);
    }
    if (mode == "late") late<<<atoi(argv[2]), atoi(argv[3])>>>(ints, 3);
    if (mode == "streams") {
        for (int tag = 1; tag <= 2; tag++) {
            cudaStream_t stream;
            cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
            wait_for<<<1, 4, 0, stream>>>(ints, tag);
        }
        puts("launched");
        fflush(stdout);
    }
    if (mode == "api") cudaMalloc(&ints, 1UL << 50);  // API
    cudaDeviceSynchronize();  // SYNC
    printf("numbers[5] = %g, numbers[6] = %g\n", float(numbers[5]), float(numbers[6]));  // DONE
}
