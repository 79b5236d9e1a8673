#include <ATen/core/Tensor.h>
#include <torch/library.h>

__global__ void scale(float* values, float factor) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    float scaled = values[index] * factor;
    values[index] = scaled;  // STORE
}

TORCH_LIBRARY(example, library) {
    library.def("scale", [](at::Tensor values, double factor) {
        scale<<<values.numel() / 32, 32>>>(values.data_ptr<float>(), factor);
    });
}
