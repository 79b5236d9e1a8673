// Stands for HIP's or Level Zero's library. A handle is the kernel's name. A launch only checks its last arguments.
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>

typedef struct { unsigned x, y, z; } dim3;
int launches;

static int count(int is_intact) {
    __atomic_fetch_add(&launches, 1, __ATOMIC_SEQ_CST);
    return !is_intact;
}

const char *hipKernelNameRefByPtr(const char *handle, void *stream) { return handle; }
const char *hipKernelNameRef(const char **function) { return *function; }

int hipLaunchKernel(const char *handle, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream) {
    return count(handle && grid.x == 1 && grid.z == 3 && block.x == 4 && block.z == 6 && shared == 7 && !stream);
}

int hipModuleLaunchKernel(const char **function, unsigned x, unsigned y, unsigned z) {
    return count(*function && x == 1 && y == 2 && z == 3);
}

int hipGraphLaunch(void *graph, void *stream) { return count(graph && !stream); }

#ifdef TOO_SHORT
int hipLaunchByPtr(const char *handle) { return 1; }
#endif

int zeKernelGetName(const char *kernel, size_t *size, char *name) {
    strncpy(name, kernel, *size);
    return 0;
}

int zeCommandListAppendLaunchKernel(void *list, const char *kernel, void *groups, void *event, int waits, void *events) {
    return count(!list && kernel && groups && !event && waits == 5 && events);
}

int zeCommandListAppendLaunchMultipleKernelsIndirect(void *list, int kernels) { return count(!list && kernels == 2); }

struct work { void (*kernel)(int); int argument; };

static void *wave(void *given) {
    // The stack ends here, in a function without a name.
    __asm__(".cfi_undefined rip");
    struct work *work = given;
    pthread_setname_np(pthread_self(), "wave");
    work->kernel(work->argument);
    return NULL;
}

// On a thread that `host_waves.py` shows as a wave.
void run_wave(void (*kernel)(int), int argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, wave, &(struct work){kernel, argument});
    pthread_join(thread, NULL);
}
