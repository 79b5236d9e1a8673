// One lane makes one bad access.
// Usage: faults KERNEL [SKEW [CULPRIT [GRID_X GRID_Y GRID_Z BLOCK_X BLOCK_Y BLOCK_Z]]]
// CULPRIT counts lanes block by block, x fastest; its address is SKEW bytes off.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

__device__ __forceinline__ int rank() {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    return block * blockDim.x * blockDim.y * blockDim.z + thread;
}

#define KERNEL(name) __global__ void name(int* data, const long* skews)
#define SKEWED(type, pointer) ((type*)((char*)(pointer) + skews[rank()]))

KERNEL(global_store) {
    int* target = SKEWED(int, data + rank());
    *target = 1;  // global_store
    __syncthreads();
}

KERNEL(global_load) {
    int* source = SKEWED(int, data + rank());
    int value = *source;  // global_load
    data[rank()] = value + 1;
}

KERNEL(global_atomic) {
    int* counter = SKEWED(int, data + rank());
    atomicAdd(counter, 1);  // global_atomic
    __syncthreads();
}

KERNEL(wide_load) {
    float4* source = SKEWED(float4, data + 4 * rank());
    float4 value = *source;  // wide_load
    data[4 * rank()] = value.x + value.y + value.z + value.w;
}

KERNEL(shared_store) {
    __shared__ int tile[1024];
    volatile int* target = SKEWED(int, tile + threadIdx.x);
    *target = 1;  // shared_store
    __syncthreads();
    data[rank()] = tile[0];
}

KERNEL(shared_load) {
    __shared__ int tile[1024];
    tile[threadIdx.x] = rank();
    __syncthreads();
    volatile int* source = SKEWED(int, tile + threadIdx.x);
    int value = *source;  // shared_load
    data[rank()] = value;
}

KERNEL(shared_atomic) {
    __shared__ int tile[1024];
    int* counter = SKEWED(int, tile + threadIdx.x);
    atomicAdd(counter, rank());  // shared_atomic
    __syncthreads();
    data[rank()] = tile[0];
}

KERNEL(local_store) {
    int scratch[256] = {};
    volatile int* target = SKEWED(int, scratch + threadIdx.x % 16);
    *target = 1;  // local_store
    data[rank()] = scratch[data[0] % 256];
}

KERNEL(local_load) {
    int scratch[256];
    for (int i = 0; i < 256; i++) scratch[i] = data[i % 16];
    volatile int* source = SKEWED(int, scratch + threadIdx.x % 16);
    int value = *source;  // local_load
    data[rank()] = value;
}

KERNEL(failed_assert) {
    assert(skews[rank()] == 0);  // failed_assert
}

// The pointer is loaded, so nothing is left to work it out from once the second load has overwritten half of it.
KERNEL(chased_load) {
    int* volatile* pointer = (int* volatile*)data + rank();
    *pointer = SKEWED(int, data);
    int value = __ldg(*pointer);  // chased_load
    data[2 * rank()] = value;
}

int main(int argc, char** argv) {
    struct { const char* name; void (*kernel)(int*, const long*); } kernels[] = {
        {"global_store", global_store}, {"global_load", global_load}, {"global_atomic", global_atomic},
        {"wide_load", wide_load}, {"shared_store", shared_store}, {"shared_load", shared_load},
        {"shared_atomic", shared_atomic}, {"local_store", local_store}, {"local_load", local_load},
        {"failed_assert", failed_assert}, {"chased_load", chased_load},
    };
    auto number = [&](int index, long fallback) { return argc > index ? strtol(argv[index], 0, 0) : fallback; };
    long skew = number(2, 1L << 40), culprit = number(3, 53);
    dim3 grid(number(4, 2), number(5, 1), number(6, 1)), block(number(7, 48), number(8, 1), number(9, 1));
    size_t lanes = size_t(grid.x) * grid.y * grid.z * block.x * block.y * block.z;
    int* data;
    long* skews;
    cudaMalloc(&data, 4 * lanes * sizeof(int));
    cudaMalloc(&skews, lanes * sizeof(long));
    cudaMemset(data, 0, 4 * lanes * sizeof(int));
    cudaMemset(skews, 0, lanes * sizeof(long));
    cudaMemcpy(skews + culprit, &skew, sizeof skew, cudaMemcpyHostToDevice);
    for (auto& entry : kernels)
        if (!strcmp(argv[1], entry.name)) entry.kernel<<<grid, block>>>(data, skews);
    cudaError_t status = cudaDeviceSynchronize();
    puts(cudaGetErrorString(status));
    return status != cudaSuccess;
}
