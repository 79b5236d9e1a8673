// Each rank relaxes its own cells in a kernel, and all add up their sums.
// With the argument "hang", one cell of the last rank is infinite, and its kernel never ends.
//
//   solve relax.cl [hang]
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS = 64, ROUNDS = 3 };

static void check(cl_int status) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "OpenCL error %d\n", status);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static cl_kernel build(cl_context context, const char *path) {
    static char text[4096];
    const char *source = text;
    cl_int status;
    FILE *file = fopen(path, "r");
    check(file && fread(text, 1, sizeof text - 1, file) ? CL_SUCCESS : CL_INVALID_VALUE);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    return clCreateKernel(program, "relax", &status);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL)); // STARTED
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    cl_kernel kernel = build(context, argv[1]);

    float cells[CELLS], tolerance = 1, total = 0;
    size_t size = CELLS, group = 8;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < CELLS; i++)
            cells[i] = 100 * rank + i + round;
        if (argc > 2 && !strcmp(argv[2], "hang") && rank == ranks - 1 && round == 1)
            cells[5] = INFINITY;
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof cells, cells, &status);
        check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        check(clSetKernelArg(kernel, 1, sizeof tolerance, &tolerance));
        check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &group, 0, NULL, NULL));
        check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof cells, cells, 0, NULL, NULL)); // WAIT
        clReleaseMemObject(buffer);
        float sum = 0;
        for (int i = 0; i < CELLS; i++)
            sum += cells[i];
        MPI_Allreduce(&sum, &total, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); // REDUCE
        if (rank == 0)                                                      // REDUCED
            printf("round %d: %g\n", round, total);
    }
    MPI_Finalize();
    return 0;
}
