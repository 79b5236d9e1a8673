// What the two files of a program that is built with -rdc share. Each has its own copy of the template.
extern __device__ int scale;
__device__ int scaled(int value);

template <typename T>
__device__ T squared(T value) {
    T result = value * value;
    return result;  // SQUARED
}
