// Planted bugs. Usage: planted BUG [NAME...]. Each kernel is sound if BUG is 0, and prints a hash of what it has written.
// `in[i]` is i, `out` is zeros, and `fresh` is as new; each has `n` floats. Blocks have 64 threads.
// A comment that is a kernel's name marks the line of its finding, and one that adds `other` the other side's.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

using Kernel = void (*)(float*, float*, float*, int, int);
struct Case {
    const char* name;
    Kernel kernel;
};
static std::vector<Case> cases;

#define KERNEL(name)                                                  \
    extern "C" __global__ void name(float*, float*, float*, int, int); \
    static int name##_listed = (cases.push_back({#name, name}), 0);   \
    extern "C" __global__ void name(float* in, float* out, float* fresh, int n, int bug)
#define IDS int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x

constexpr int N = 256, BLOCK = 64, GIVEN = 60;
__constant__ float weights[3] = {1, 2, 1};
__device__ float levels[5] = {1, 2, 3, 4, 5};
extern __shared__ float given[];

__device__ __noinline__ float fetch(const float* cells, int index) {
    return cells[index];  // overrun_in_a_helper
}

// memory

KERNEL(write_past_the_end) {
    IDS;
    if (i + 1 < n + bug)
        out[i + 1] = in[i];  // write_past_the_end
}

KERNEL(read_before_the_start) {
    IDS;
    if (i >= 1 - bug)
        out[i] = in[i - 1];  // read_before_the_start
}

KERNEL(read_far_beyond) {
    IDS;
    out[i] = in[i + (i == 77) * bug * 100000];  // read_far_beyond
}

KERNEL(shared_array_overrun) {
    IDS;
    __shared__ float tile[BLOCK], next[BLOCK];
    tile[lane] = next[lane] = i;
    __syncthreads();
    out[i] = next[63 - lane] + tile[lane + bug * (i == 191)];  // shared_array_overrun
}

KERNEL(dynamic_array_overrun) {
    IDS;
    if (lane < GIVEN + bug * (i == 124))
        given[lane] = i;  // dynamic_array_overrun
    __syncthreads();
    out[i] = given[lane / 2];
}

KERNEL(constant_overrun) {
    IDS;
    out[i] = weights[i == 70 ? 2 + bug : i % 3];  // constant_overrun
}

KERNEL(device_array_overrun) {
    IDS;
    out[i] = levels[i == 33 ? 4 + bug : i % 5];  // device_array_overrun
}

KERNEL(overrun_in_a_helper) {
    IDS;
    out[i] = fetch(in, i + (i == 230) * bug * 30) + fetch(levels, i % 5) + fetch(weights, i % 3);
}

KERNEL(vector_load_overrun) {
    IDS;
    if (i < n / 4 + bug) {
        float4 four = ((float4*)in)[i];  // vector_load_overrun
        out[i] = four.x + four.y + four.z + four.w;
    }
}

KERNEL(atomic_overrun) {
    IDS;
    atomicAdd(out + i + (i == n - 1) * bug, 1);  // atomic_overrun
}

KERNEL(second_atomic_overrun) {
    IDS;
    atomicAdd(out + i - (i == 0) * bug, 1);  // second_atomic_overrun
}

KERNEL(asynchronous_overrun) {
    IDS;
    __shared__ float tile[BLOCK];
    __pipeline_memcpy_async(tile + lane, in + i + (i == n - 1) * bug, sizeof(float));  // asynchronous_overrun
    __pipeline_commit();
    __pipeline_wait_prior(0);
    out[i] = tile[lane] > 1000 ? 0 : tile[lane];
}

KERNEL(use_after_free) {
    IDS;
    if (bug && i == 7)
        out[i] = fresh[i];  // use_after_free
}

KERNEL(use_after_free_in_a_stream) {
    IDS;
    if (bug && i == 9)
        fresh[i] = 1;  // use_after_free_in_a_stream
}

// race

KERNEL(read_before_the_barrier) {
    IDS;
    __shared__ float tile[BLOCK];
    tile[lane] = 0;
    __syncthreads();
    tile[lane] = in[i];  // read_before_the_barrier other
    if (!bug || blockIdx.x != 2)
        __syncthreads();
    out[i] = tile[lane == 40 ? 3 : lane];  // read_before_the_barrier
}

KERNEL(write_before_the_barrier) {
    IDS;
    __shared__ float tile[BLOCK];
    tile[lane] = in[i];
    __syncthreads();
    float right = tile[lane == 31 ? 32 : lane];  // write_before_the_barrier other
    if (!bug || blockIdx.x != 1)
        __syncthreads();
    tile[lane] = right + 1;  // write_before_the_barrier
    __syncthreads();
    out[i] = tile[63 - lane];
}

KERNEL(exchange_in_a_warp) {
    IDS;
    __shared__ float tile[BLOCK];
    tile[lane] = in[i];  // exchange_in_a_warp other
    if (!bug || blockIdx.x != 3)
        __syncwarp();
    out[i] = tile[lane == 5 ? 6 : lane];  // exchange_in_a_warp
}

KERNEL(two_writers) {
    IDS;
    out[i - (bug && i == 41)] = i;  // two_writers
}

KERNEL(writers_in_two_blocks) {
    IDS;
    out[bug && i == 200 ? 3 : i] = i;  // writers_in_two_blocks
}

KERNEL(count_without_an_atomic) {
    IDS;
    if (bug && (i == 5 || i == 6))
        out[1] += 1;  // count_without_an_atomic
    else
        atomicAdd(out, 1);
}

KERNEL(neighbours_in_one_word) {
    IDS;
    __shared__ char marks[BLOCK];
    marks[lane] = 0;
    __syncthreads();
    marks[lane - (bug && i == 2)] = lane;  // neighbours_in_one_word
    __syncthreads();
    out[i] = marks[63 - lane];
}

// init

KERNEL(unwritten_buffer) {
    IDS;
    if (!bug || i != 50)
        fresh[i] = i;
    __syncthreads();
    out[i] = 2 * fresh[i];  // unwritten_buffer
}

KERNEL(unwritten_sum) {
    IDS;
    if (!bug || i != 99)
        fresh[i] = 0;
    out[i] = atomicAdd(fresh + i, 1);  // unwritten_sum
}

KERNEL(unwritten_shared) {
    IDS;
    __shared__ double tile[BLOCK];
    if (!bug || i != 71)
        tile[lane] = i;
    __syncthreads();
    out[i] = tile[63 - lane];  // unwritten_shared
}

// nan

KERNEL(zero_by_zero) {
    IDS;
    float x = in[i] - 40;
    float quotient = x / (x + !bug * 0.5f);  // zero_by_zero
    out[i] = quotient * 2 + 1;
}

KERNEL(root_of_a_negative) {
    IDS;
    out[i] = sqrtf(in[i] - bug);  // root_of_a_negative
}

KERNEL(logarithm_of_a_negative) {
    IDS;
    out[i] = log((double)(i == 6 ? -2 * bug : in[i]));  // logarithm_of_a_negative
}

KERNEL(halves_that_overflow) {
    IDS;
    __half large = __float2half(in[i] * (i == 130 ? 1 + 1000 * bug : 1));
    out[i] = __half2float(large - large);  // halves_that_overflow
}

// barrier

KERNEL(return_before_the_barrier) {
    IDS;
    if (bug && i == 94) return;  // return_before_the_barrier other
    out[i] = i;
    __syncthreads();  // return_before_the_barrier
    in[i] = out[i ^ 1];
}

KERNEL(barrier_in_each_branch) {
    IDS;
    if (!bug || i / 32 != 3) {
        out[i] = in[i];
        __syncthreads();  // barrier_in_each_branch other
        in[i] = 1;
    } else {
        atomicAdd(out + i, 1);
        __syncthreads();  // barrier_in_each_branch
        atomicAdd(in + i, 1);
    }
}

KERNEL(lane_outside_its_mask) {
    IDS;
    if (lane < 16 + bug * (blockIdx.x == 1))
        __syncwarp(0xffff);  // lane_outside_its_mask
    out[i] = i;
}

// Sound, though they look like bugs.

KERNEL(all_write_one_value) {
    out[0] = 1;
}

KERNEL(last_block_sums) {
    IDS;
    __shared__ bool is_last;
    fresh[i] = i;
    __threadfence();
    __syncthreads();
    if (lane == 0) is_last = atomicAdd((int*)out, 1) == gridDim.x - 1;
    __syncthreads();
    if (is_last) out[1 + lane] = fresh[lane] + fresh[n - 1 - lane];
}

KERNEL(sum_by_exchange) {
    IDS;
    int old;
    do old = __float_as_int(out[0]);
    while (atomicCAS((int*)out, old, __float_as_int(__int_as_float(old) + in[i])) != old);
}

KERNEL(halves_of_a_warp_meet) {
    IDS;
    __shared__ float tile[BLOCK];
    for (int round = 0; round < (lane & 16 ? 3 : 1); round++) {
        tile[lane] = i + round;
        __syncwarp(0xffffu << (lane & 16));
        out[i] += tile[lane ^ 1];
        __syncwarp(0xffffu << (lane & 16));
    }
    __syncwarp();
    out[i] += tile[lane ^ 16];
}

KERNEL(shuffle_after_a_return) {
    IDS;
    if (i >= n - 8) return;
    out[i] = __shfl_xor_sync(0xffffffff, in[i], 1);
}

KERNEL(guarded_quotient) {
    IDS;
    float x = in[i] - 40;
    out[i] = (x != 0 ? __fdividef(x, x) * 3 : 1) + expf(i ? 0 : -INFINITY) + (float)log((double)in[i]) + (i == 9 ? NAN : 0);
}

KERNEL(memory_from_the_heap) {
    IDS;
    if (lane) return;
    float* own = (float*)malloc(8 * sizeof(float));
    own[bug] = i;
    out[i] = fetch(own, bug);
    free(own);
}

KERNEL(the_grid_meets) {
    IDS;
    fresh[i] = i;
    cooperative_groups::this_grid().sync();
    out[i] = fresh[n - 1 - i];
}

static void run(Case each, int bug) {
    float cells[N], *in, *out, *fresh;
    int n = N;
    for (int i = 0; i < n; i++) cells[i] = i;
    bool is_pooled = strstr(each.name, "in_a_stream"), is_freed = strstr(each.name, "after_free");
    cudaMalloc(&in, sizeof cells);
    cudaMalloc(&out, sizeof cells);
    is_pooled ? cudaMallocAsync(&fresh, sizeof cells, 0) : cudaMalloc(&fresh, sizeof cells);
    cudaMemcpy(in, cells, sizeof cells, cudaMemcpyHostToDevice);
    cudaMemset(out, 0, sizeof cells);
    if (is_freed) is_pooled ? cudaFreeAsync(fresh, 0) : cudaFree(fresh);
    void* arguments[] = {&in, &out, &fresh, &n, &bug};
    if (strstr(each.name, "grid"))
        cudaLaunchCooperativeKernel((void*)each.kernel, N / BLOCK, BLOCK, arguments);
    else
        cudaLaunchKernel((void*)each.kernel, N / BLOCK, BLOCK, arguments, GIVEN * sizeof(float));  // LAUNCH
    unsigned results[N], hash = 0;
    int status = cudaMemcpy(results, out, sizeof results, cudaMemcpyDeviceToHost);
    for (unsigned word : results) hash = hash * 31 + word;
    printf("%s %08x %d\n", each.name, hash, status);
    fflush(stdout);
    cudaFree(in);
    cudaFree(out);
    if (!is_freed) cudaFree(fresh);
}

int main(int argc, char** argv) {
    // With this first, a lane that reads before `in` can go on.
    void* spacer;
    if (!getenv("NO_SPACER")) cudaMalloc(&spacer, 1);
    for (Case each : cases)
        for (int at = 2; at < argc + (argc == 2); at++)
            if (argc == 2 || !strcmp(argv[at], each.name)) run(each, atoi(argv[1]));
}
