// Keeps BUILDS builds of a kernel, and launches each in every round. Meanwhile one group of another build waits.
// Usage: builds FILE BUILDS ROUNDS
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static cl_context context;
static cl_device_id device;
static volatile int *state;

static cl_kernel built(const char *source, int number)
{
    char options[32];
    snprintf(options, sizeof options, "-DBUILD=%d", number);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, options, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "numbered", NULL);
    clSetKernelArgSVMPointer(kernel, 0, (void *)state);
    return kernel;
}

int main(int argc, char **argv)
{
    static char text[1 << 12];
    fread(text, 1, sizeof text - 1, fopen(argv[1], "rb"));
    cl_platform_id platform;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue aside = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    state = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, 64, 0);
    *state = 0;
    size_t size = 8;
    clEnqueueNDRangeKernel(aside, built(text, -1), 1, NULL, &size, &size, 0, NULL, NULL);
    clFlush(aside);
    while (!*state) {}
    cl_kernel kernels[100];
    for (int round = 0; round < atoi(argv[3]); round++)
        for (int number = 0; number < atoi(argv[2]); number++) {
            if (!round) kernels[number] = built(text, number);
            clEnqueueNDRangeKernel(queue, kernels[number], 1, NULL, &size, &size, 0, NULL, NULL);
            clFinish(queue);
        }
    *state = 2;
    return clFinish(aside);
}
