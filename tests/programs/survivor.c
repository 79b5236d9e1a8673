// Works in three threads that block every signal, until the file `end` exists. Then it does whatever a debugger has a
// breakpoint for, and says whether its sums and its signals are right.
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

long turns[3], sums[3];
volatile int traps;

static void on_trap(int number) { traps++; }

static void count(long index)
{
    turns[index]++;  // COUNT
    sums[index] += turns[index];  // SUM
}

static void until_the_end(long index)
{
    while (access("end", F_OK))
        count(index);
}

static void *work(void *index)
{
    until_the_end((long)index);
    return NULL;
}

int main(int argc, char **argv)
{
    sigset_t all, before;
    pthread_t threads[2];
    jmp_buf back;
    if (argc > 1)
        signal(SIGTRAP, on_trap);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (long i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    puts("spinning");
    fflush(stdout);
    until_the_end(0);  // WAIT
    int right = 0;  // AFTER
    for (int i = 0; i < 3; i++) {
        if (i)
            pthread_join(threads[i - 1], NULL);
        right += sums[i] == turns[i] * (turns[i] + 1) / 2;
    }
    if (!setjmp(back))
        longjmp(back, 1);
    right += dlopen("libm.so.6", RTLD_NOW) != NULL;
    sigprocmask(SIG_UNBLOCK, &all, &before);
    if (argc > 1)
        raise(SIGTRAP);
    printf("%d right, %d traps, blocked %d\n", right, traps, sigismember(&before, SIGTRAP));
    return 0;
}
