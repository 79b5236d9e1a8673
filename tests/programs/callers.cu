// Variables of each width in the frames of callers, whose callee has other values in the same registers.
struct Pair {
    long first, second;
};

__device__ __noinline__ long crowd(long a, long b, long c, long d) {
    long e = a * b, f = b * c, g = c * d, h = d * a, i = e + f, j = g + h, k = i * j, l = k - a;
    if (threadIdx.x == 5) __trap();  // TRAP
    return a + b + c + d + e + f + g + h + i + j + k + l;
}

struct Base {
    int inherited;
};

struct Scaler : Base {
    double factor;

    __device__ long apply(const Pair& pair, long* cell) {
        double half = threadIdx.x * 0.5;
        long wide = threadIdx.x + (1L << 40);
        short narrow = threadIdx.x - 9;
        long sum = crowd(-1, -2, -3, -4);  // METHOD
        return sum + half + wide + narrow + pair.second + *cell + factor + inherited;
    }
};

__global__ void callers(long* out) {
    Pair pair = {7, 8};
    long captured = threadIdx.x * 100L;
    auto lambda = [=](Scaler& scaler) { return scaler.apply(pair, out) + captured + scaler.inherited; };  // LAMBDA
    Scaler scaler;
    scaler.inherited = 3, scaler.factor = 2.25;
    out[1 + threadIdx.x] = lambda(scaler);
}

int main() {
    long *out, first = 42;
    cudaMalloc(&out, 512);
    cudaMemcpy(out, &first, sizeof first, cudaMemcpyHostToDevice);
    callers<<<1, 32>>>(out);
    return cudaDeviceSynchronize();
}
