// The containers and small numbers that GPU code uses. Thread 5 traps, for a core file.
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/mdspan>
#include <cuda/std/optional>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda/std/utility>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#define TILE 16
#define SQUARE(x) ((x) * (x))

namespace cs = cuda::std;

__global__ void hold(int* cells, float* out) {
    __shared__ int shared_cells[4];
    if (threadIdx.x < 4) shared_cells[threadIdx.x] = 50 + threadIdx.x;
    __syncthreads();
    int lane = threadIdx.x, minus = -1;
    unsigned three = 3;
    float error = -0.5f * lane;
    cs::span<int> part(cells + 1, 3);
    cs::span<int, 2> fixed(cells, 2);
    cs::span<int> near(shared_cells, 4);
    cs::mdspan<int, cs::dextents<int, 2>> table(cells, 3, 4);
    cs::mdspan<int, cs::extents<int, 3, cs::dynamic_extent>, cs::layout_left> columns(cells, 4);
    cs::array<int, 2> two{lane, 6};
    cs::optional<int> some(lane), none;
    cs::tuple<int, double> both(lane, 0.25);
    cs::pair<int, float> couple(lane, 1.5f);
    cs::complex<float> wave(1.5f, error);
    __nv_fp8_e4m3 tiny(1.5f);
    __nv_fp8_e5m2 wide(-96.0f);
    __half half_value = __float2half(error);
    __nv_bfloat16 brain = __float2bfloat16(3.0f);
    float4 colour = make_float4(1, 2, 3, lane);
    if (lane == 5) __trap();  // HELD
    out[lane] = part[0] + fixed[0] + near[0] + table(1, 1) + columns(1, 1) + two[0] + *some + none.has_value() + cs::get<0>(both) +
                couple.first + wave.real() + float(tiny) + float(wide) + float(half_value) + float(brain) + colour.w + minus +
                three + error + SQUARE(TILE);
}

int main() {
    int start[12], *cells;
    float* out;
    for (int index = 0; index < 12; index++) start[index] = 100 + index;
    cudaMalloc(&cells, sizeof start);
    cudaMalloc(&out, 32 * sizeof *out);
    cudaMemcpy(cells, start, sizeof start, cudaMemcpyHostToDevice);
    hold<<<1, 8>>>(cells, out);
    return cudaDeviceSynchronize();
}
