// Launches kernels through HIP, LEVEL_ZERO or OPENCL, whichever is defined, and has them run later, the last first.
// Each is told the line of its launch. A kernel is a function of the host's here: see tests/standins/runtime.c.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void stamp(int line) {
    fflush(stdout);  // STAMP
}

#define KERNELS(F) F(looped) F(helped) F(threaded) F(twice) F(shared) F(unrolled) F(unlaunched)
#define DEFINE(name) __attribute__((noinline)) void name(int line) { stamp(line); __asm__(""); }
KERNELS(DEFINE)

#if defined HIP
typedef struct { unsigned x, y, z; } dim3;
int hipLaunchKernel(const char *, dim3, dim3, void **, size_t, void *), hipGraphLaunch(void *, void *);
int hipModuleLaunchKernel(const char **, unsigned, unsigned, unsigned);
static int __device_stub__any(const char *name) {
    // Each kernel has the same handle in turn.
    static const char *function;
    function = name;
    if (name[0] == 't') return hipModuleLaunchKernel(&function, 1, 2, 3);
    return hipLaunchKernel(name, (dim3){1, 2, 3}, (dim3){4, 5, 6}, NULL, 7, NULL);
}
#define ENQUEUE(name) __device_stub__any(name)
#define ENQUEUE_ANY hipGraphLaunch("graph", NULL)
#elif defined LEVEL_ZERO
int zeCommandListAppendLaunchKernel(void *, const char *, void *, void *, int, void *);
int zeCommandListAppendLaunchMultipleKernelsIndirect(void *, int);
#define ENQUEUE(name) zeCommandListAppendLaunchKernel(NULL, name, "groups", NULL, 5, "events")
#define ENQUEUE_ANY zeCommandListAppendLaunchMultipleKernelsIndirect(NULL, 2)
#else
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#define TEXT(name) "kernel void " #name "() {}"
static cl_command_queue queue;
static cl_kernel made(const char *name) {
    static cl_program program;
    static cl_kernel kernel;
    if (!program) {
        cl_platform_id platform;
        cl_device_id device;
        clGetPlatformIDs(1, &platform, NULL);
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
        cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
        queue = clCreateCommandQueue(context, device, 0, NULL);
        program = clCreateProgramWithSource(context, 1, &(const char *){KERNELS(TEXT)}, NULL, NULL);
        clBuildProgram(program, 1, &device, "", NULL, NULL);
    }
    if (kernel) clFinish(queue), clReleaseKernel(kernel);
    return kernel = clCreateKernel(program, name, NULL);
}
#define ENQUEUE(name) ({ cl_kernel kernel = made(name); clEnqueueNDRangeKernel(queue, kernel, 1, 0, &(size_t){1}, 0, 0, 0, 0); })
#define ENQUEUE_ANY clEnqueueTask(queue, NULL, 0, NULL, NULL)
#endif

void run_wave(void (*kernel)(int), int argument);
static void (*pending[16])(int);
static int lines[16], count, failures;
#define LAUNCH(kernel) (failures += !!ENQUEUE(#kernel), pending[count] = kernel, lines[count++] = __LINE__)

static inline __attribute__((always_inline)) void helper(void) {
    LAUNCH(helped);  // HELPER
}

static __attribute__((noinline)) void common(void) {
    LAUNCH(shared);
}

static void *on_a_thread(void *unused) {
    LAUNCH(threaded);
    return NULL;
}

int main(void) {
    pthread_t thread;
#ifdef WAITS
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY), puts("waiting"), fflush(stdout), getchar();
#elif defined FORKS
    if (fork()) return wait(&failures), !!failures;
#endif
    run_wave(unlaunched, 0);
    for (int round = 0; round < 3000; round++) count = 0, LAUNCH(looped);  // LOOP
    helper();  // CALLER
    pthread_create(&thread, NULL, on_a_thread, NULL), pthread_join(thread, NULL);
    LAUNCH(unrolled), count--, LAUNCH(unrolled);
    LAUNCH(twice), count--;  // FIRST
    LAUNCH(twice);  // SECOND
    common(), count--;  // THIRD
    common();  // FOURTH
    while (count--) run_wave(pending[count], lines[count]);
    ENQUEUE_ANY;  // ANY
    run_wave(looped, 0);
    return failures;
}
