// Kernels that aren't simply a file: one in a string, joined to FILE and built twice, and a generated one.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>

// In a function, so that gdb binds its lines to host code that runs before the build.
static const char *embedded(void)
{
    return
    "__kernel void scale(__global float *out)\n"
    "{\n"
    "    int factor = FACTOR;\n"
    "    out[get_global_id(0)] = factor * weight(0, 0);\n"  // EMBEDDED
    "}\n";
}

static cl_device_id device;
static cl_context context;

static void run(cl_program program, const char *name)
{
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    size_t size = 8;
    cl_mem out = clCreateBuffer(context, 0, size * sizeof(float), NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &size, 0, NULL, NULL);
    clFinish(queue);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
}

int main(int argc, char **argv)
{
    static char file[1 << 16], generated[256];
    fread(file, 1, sizeof file - 1, fopen(argv[1], "r"));
    cl_platform_id platform;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);

    const char *parts[] = {"#define UNUSED 1\n", file, embedded()};
    cl_program program = clCreateProgramWithSource(context, 3, parts, NULL, NULL);
    clBuildProgram(program, 1, &device, "-DFACTOR=2", NULL, NULL);
    run(program, "scale");

    program = clCreateProgramWithSource(context, 3, parts, NULL, NULL);
    clCompileProgram(program, 1, &device, "-DFACTOR=3", 0, NULL, NULL, NULL, NULL);
    run(clLinkProgram(context, 1, &device, NULL, 1, &program, NULL, NULL, NULL), "scale");

    sprintf(generated, "__kernel void %s(__global float *out)\n{\nint n = %d;\nout[0] = n;\n}\n", "generated", argc + 5);
    const char *text = generated;
    program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    run(program, "generated");
    return 0;
}
