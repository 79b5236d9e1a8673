// cached FILE KERNEL CACHE OPTIONS...: runs a kernel once for each build's options, and keeps the first one's binary.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned char *contents(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    unsigned char *data = file ? calloc(1, 1 << 22) : NULL;
    if (file)
        *size = fread(data, 1, 1 << 22, file), fclose(file);
    return data;
}

static cl_program built(cl_context context, cl_device_id device, const char *source, const char *cache, const char *options)
{
    size_t size;
    const unsigned char *binary = cache ? contents(cache, &size) : NULL;
    cl_program program = binary ? clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL) : NULL;
    puts(program ? "from the cache" : "from source");
    if (program)
        return clBuildProgram(program, 0, NULL, options, NULL, NULL) ? NULL : program;
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, options, NULL, NULL);
    if (cache) {
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
        binary = malloc(size);
        clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
        FILE *file = fopen(cache, "wb");
        fwrite(binary, 1, size, file), fclose(file);
    }
    return program;
}

int main(int argc, char **argv)
{
    size_t size, items = 64;
    const char *source = (char *)contents(argv[1], &size);
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL) && getenv("ALONE"))
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_queue_properties on_device[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    clCreateCommandQueueWithProperties(context, device, on_device, NULL);
    for (int round = 4; round < argc; round++) {
        const char *cache = *argv[3] ? argv[3] : NULL;
        cl_kernel kernel = clCreateKernel(built(context, device, source, cache, argv[round]), argv[2], NULL);
        float results[64] = {0};
        int width = items;
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof results, results, NULL);
        for (int index = 0; index < 4; index++)
            clSetKernelArg(kernel, index, index < 2 ? sizeof buffer : sizeof width, index < 2 ? (void *)&buffer : &width);
        if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL))
            return 1;
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof results, results, 0, NULL, NULL);
        printf("results[5] = %g\n", results[5]);
        clReleaseKernel(kernel);
        clReleaseMemObject(buffer);
        for (int reused = 0; reused < 2000; reused++)
            memset(malloc(256), 1, 256);
    }
}
