#include <ATen/core/TensorAccessor.h>
__global__ void hold(at::PackedTensorAccessor32<float, 2, at::RestrictPtrTraits> table, at::PackedTensorAccessor64<float, 1> line) {
    auto row = table[1];
    if (threadIdx.x == 5) __trap();
    row[0] = line[0];
}
int main() {
    float start[12], *cells;
    for (int index = 0; index < 12; index++) start[index] = 100 + index;
    cudaMalloc(&cells, sizeof start);
    cudaMemcpy(cells, start, sizeof start, cudaMemcpyHostToDevice);
    int32_t sizes[] = {4, 3}, strides[] = {1, 4};
    int64_t size[] = {6}, stride[] = {2};
    hold<<<1, 8>>>({cells, sizes, strides}, {cells, size, stride});
    return cudaDeviceSynchronize();
}
// PyTorch's tensor accessors, which need only its headers. One lane traps, for a core file.
