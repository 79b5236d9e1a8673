// Launches kernels of a .cl file many times over, and prints a checksum of each round.
// Usage: launches FILE ROUNDS SIZE GROUP KERNEL...
// With REBUILD set, each round builds a program of its own, and keeps it.
// With WAIT set, the main thread sleeps while a kernel runs, and so runs none of its groups.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int square(int value)
{
    return value * value;  // SQUARE
}

unsigned checksum(const float *cells, size_t count)
{
    unsigned sum = 0;  // CHECKSUM
    for (size_t i = 0; i < count; i++) sum = sum * 31 + (unsigned)cells[i];
    return sum;
}

int main(int argc, char **argv)
{
    static char text[1 << 16];
    const char *source = text;
    fread(text, 1, sizeof text - 1, fopen(argv[1], "rb"));
    size_t size = atol(argv[3]), group = atol(argv[4]), bytes = size * sizeof(float);
    int rounds = atoi(argv[2]), width = size, height = 1;
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    float *cells = malloc(bytes);  // ONCE
    for (size_t i = 0; i < size; i++) cells[i] = i;
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, cells, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, cells, NULL);
    cl_kernel kernels[8];

    for (int round = 0; round < rounds; round++) {
        if (!round || getenv("REBUILD")) {
            char options[4096];
            snprintf(options, sizeof options, "-DROUND=%d %s", round, getenv("BUILD_OPTIONS") ?: "");
            cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
            clBuildProgram(program, 1, &device, options, NULL, NULL);
            for (int k = 5; k < argc; k++) kernels[k - 5] = clCreateKernel(program, argv[k], NULL);
        }
        for (int k = 0; k < argc - 5; k++) {
            cl_mem from = (round + k) % 2 ? out : in, to = from == in ? out : in;
            clSetKernelArg(kernels[k], 0, sizeof from, &from);
            clSetKernelArg(kernels[k], 1, sizeof to, &to);
            clSetKernelArg(kernels[k], 2, sizeof width, &width);
            clSetKernelArg(kernels[k], 3, sizeof height, &height);
            clEnqueueNDRangeKernel(queue, kernels[k], 1, NULL, &size, &group, 0, NULL, NULL);  // ENQUEUE
            if (getenv("WAIT") && !clFlush(queue)) sleep(100);
            clFinish(queue);  // FINISH
            clEnqueueReadBuffer(queue, to, CL_TRUE, 0, bytes, cells, 0, NULL, NULL);  // READ
            printf("%d: %u\n", square(round), checksum(cells, size));  // PRINT
        }
    }
    return 0;
}
