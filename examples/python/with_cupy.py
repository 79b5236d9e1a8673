import cupy

SOURCE = r"""
extern "C" __global__ void scale(float* values, float factor) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    float scaled = values[index] * factor;
    values[index] = scaled;  // STORE
}
"""

values = cupy.arange(64, dtype=cupy.float32)
cupy.RawKernel(SOURCE, "scale")((2,), (32,), (values, cupy.float32(3)))
print(values[37])
