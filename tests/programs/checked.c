// Runs kernels of planted.cl in turn, each with new buffers, and prints a hash of what each has written.
// Usage: checked FILE BUG KERNEL...
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    static char text[1 << 16];
    size_t length = fread(text, 1, sizeof text, fopen(argv[1], "rb")), size = 128, group = 32;
    const char *source = text;
    int n = size, bug = atoi(argv[2]);
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 2;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, &length, NULL);
    if (clBuildProgram(program, 1, &device, getenv("BUILD_OPTIONS"), NULL, NULL))
        return 2;

    for (int at = 3; at < argc; at++) {
        float cells[128], zeros[256] = {0};
        unsigned results[128], hash = 0;
        for (int i = 0; i < n; i++)
            cells[i] = i;
        cl_mem buffers[] = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof cells, cells, NULL),
                            clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof cells, zeros, NULL),
                            clCreateBuffer(context, 0, sizeof cells, NULL, NULL)};
        // For such a kernel, `in` and `fresh` are neighbours in a larger buffer.
        if (strstr(argv[at], "sub_buffer")) {
            cl_mem whole = clCreateBuffer(context, 0, 4 * sizeof cells, NULL, NULL);
            for (int i = 0; i < 2; i++) {
                cl_buffer_region region = {i * sizeof cells, sizeof cells};
                clReleaseMemObject(buffers[2 * i]);
                buffers[2 * i] = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
            }
            clEnqueueWriteBuffer(queue, buffers[0], CL_TRUE, 0, sizeof cells, cells, 0, NULL, NULL);
            if (strstr(argv[at], "whole"))
                buffers[2] = whole;
        }
        cl_kernel kernel = clCreateKernel(program, argv[at], NULL);
        for (int i = 0; i < 3; i++)
            clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]);
        clSetKernelArg(kernel, 3, 31 * sizeof(float), NULL);
        clSetKernelArg(kernel, 4, sizeof n, &n);
        clSetKernelArg(kernel, 5, sizeof bug, &bug);
        if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &group, 0, NULL, NULL))
            return 2;
        clEnqueueReadBuffer(queue, buffers[1], CL_TRUE, 0, sizeof results, results, 0, NULL, NULL);
        for (int i = 0; i < n; i++)
            hash = hash * 31 + results[i];
        printf("%s %08x\n", argv[at], hash);
        fflush(stdout);
        clReleaseKernel(kernel);
        for (int i = 0; i < 3; i++)
            clReleaseMemObject(buffers[i]);
    }
    return 0;
}
