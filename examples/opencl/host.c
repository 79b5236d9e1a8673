// Runs one kernel of a .cl file. It is an ordinary OpenCL program, and asks for no debug information.
// Usage: host FILE KERNEL SIZE [GROUP [OFFSET]], where each is like 64 or 32x16.
// The kernel takes (in, out, width, height); in[i] is i.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed: %d\n", what, status);
        exit(1);
    }
}

static int parse(const char *text, size_t numbers[3])
{
    return sscanf(text, "%zux%zux%zu", &numbers[0], &numbers[1], &numbers[2]);
}

int main(int argc, char **argv)
{
    static char text[1 << 20];
    FILE *file = argc > 3 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        fprintf(stderr, "usage: host FILE KERNEL SIZE [GROUP [OFFSET]]\n");
        return 2;
    }
    size_t length = fread(text, 1, sizeof text, file);
    const char *source = text;
    size_t size[3] = {1, 1, 1}, group[3] = {1, 1, 1}, offset[3] = {0, 0, 0};
    int dimensions = parse(argv[3], size);
    int has_group = argc > 4 && parse(argv[4], group) > 0;
    if (argc > 5)
        parse(argv[5], offset);

    cl_int status;
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "clGetDeviceIDs");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, &length, NULL);
    check(clBuildProgram(program, 1, &device, getenv("BUILD_OPTIONS"), NULL, NULL), "clBuildProgram");
    cl_kernel kernel = clCreateKernel(program, argv[2], &status);
    check(status, "clCreateKernel");

    int width = size[0] + offset[0], height = size[1] + offset[1];
    size_t count = (size_t)width * height * (size[2] + offset[2]), bytes = count * sizeof(float);
    float *cells = malloc(bytes), *results = calloc(count, sizeof(float));
    for (size_t i = 0; i < count; i++)
        cells[i] = i;
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, cells, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, results, NULL);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clSetKernelArg(kernel, 2, sizeof width, &width);
    clSetKernelArg(kernel, 3, sizeof height, &height);
    check(clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, size, has_group ? group : NULL, 0, NULL, NULL),
          "clEnqueueNDRangeKernel");
    check(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, bytes, results, 0, NULL, NULL), "clEnqueueReadBuffer");

    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += results[i];
    printf("out[0] = %g, total = %g\n", results[0], total);
    return 0;
}
