// Sound uses of the toolkit's own kernels, and of each kind of memory.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <cstdio>

__global__ void copy(const int* from, int* to) {
    to[threadIdx.x] = from[threadIdx.x];
}

int main() {
    thrust::device_vector<int> numbers(100001);
    thrust::sequence(numbers.begin(), numbers.end(), 100000, -1);
    thrust::sort(numbers.begin(), numbers.end());
    thrust::inclusive_scan(numbers.begin(), numbers.begin() + 5000, numbers.begin());

    static int registered[1024];
    int *pinned, *rows, *in_graph;
    size_t pitch;
    cudaMallocHost(&pinned, 32 * sizeof(int));
    cudaMallocPitch(&rows, &pitch, 32 * sizeof(int), 3);
    cudaHostRegister(registered, sizeof registered, cudaHostRegisterDefault);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t replayed;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMallocAsync(&in_graph, 32 * sizeof(int), stream);
    int* way[] = {numbers.data().get(), pinned, rows + 2 * pitch / sizeof(int), in_graph, registered};
    for (int step = 0; step < 4; step++) copy<<<1, 32, 0, stream>>>(way[step], way[step + 1]);
    cudaFreeAsync(in_graph, stream);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&replayed, graph);
    for (int round = 0; round < 2; round++) cudaGraphLaunch(replayed, stream);
    cudaStreamSynchronize(stream);
    printf("%d %d\n", thrust::reduce(numbers.begin(), numbers.begin() + 100), registered[31]);
}
