// Launches kernels of a .cl file, each on a grid of its own, and prints a checksum after each.
// Usage: sequence FILE [KERNEL SIZE GROUP OFFSET]... [-- PROGRAM ARGUMENT...], where a vector is like 64 or 32x16.
// With TOGETHER set, they all run at once. At the end it becomes PROGRAM, or leaves without releasing anything.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CELLS = 1 << 14 };
static cl_device_id device;
static cl_context context;
static cl_program program;
static cl_mem in, out;

static int parse(const char *text, size_t numbers[3])
{
    return sscanf(text, "%zux%zux%zu", &numbers[0], &numbers[1], &numbers[2]);
}

void *launch(void *given)
{
    char **words = given;
    size_t size[3] = {1, 1, 1}, group[3] = {1, 1, 1}, offset[3] = {0, 0, 0};
    int dimensions = parse(words[1], size);
    parse(words[2], group);
    parse(words[3], offset);
    int width = size[0] + offset[0], height = size[1] + offset[1];
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, words[0], NULL);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clSetKernelArg(kernel, 2, sizeof width, &width);
    clSetKernelArg(kernel, 3, sizeof height, &height);
    if (clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, size, group, 0, NULL, NULL))
        exit(1);
    float cells[CELLS];
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof cells, cells, 0, NULL, NULL);
    unsigned sum = 0;
    for (int i = 0; i < CELLS; i++) sum = sum * 31 + (unsigned)cells[i];
    printf("%u\n", sum);
    fflush(stdout);
    return NULL;
}

int main(int argc, char **argv)
{
    static char text[1 << 16];
    static float cells[CELLS];
    const char *source = text;
    fread(text, 1, sizeof text - 1, fopen(argv[1], "rb"));
    cl_platform_id platform;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "-cl-std=CL2.0", NULL, NULL);
    out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof cells, cells, NULL);
    for (int i = 0; i < CELLS; i++) cells[i] = i;
    in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof cells, cells, NULL);

    pthread_t threads[8];
    int started = 0, next = 2;  // READY
    for (; next < argc && strcmp(argv[next], "--"); next += 4) {
        if (getenv("TOGETHER"))
            pthread_create(&threads[started++], NULL, launch, argv + next);
        else
            launch(argv + next);
    }
    while (started) pthread_join(threads[--started], NULL);
    if (next < argc)
        execv(argv[next + 1], argv + next + 1);
    _exit(0);
}
