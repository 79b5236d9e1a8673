// One of its threads is hidden from the debugger, so a signal can end it while the debugger holds it halted.
// That is how it looks when one thread ends a program just as another comes to a breakpoint. SIGUSR1 is an exit with 7.
// Given a signal's number, it sends that to itself while the debugger waits for its first thread to halt.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { UNSEEN = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_UNTRACED };

static char stack[1 << 18];
static volatile int is_first_waiting;

static void leave(int number) { _exit(7); }

static int idle(void *unused)
{
    for (;;)
        pause();
}

static void *arrive(void *unused)
{
    while (!is_first_waiting)
        sched_yield();
    idle(unused);  // ARRIVE
    return unused;
}

static int end(void *number)
{
    is_first_waiting = 1;
    usleep(500000);
    tgkill(getpid(), gettid(), atoi(number));
    return idle(NULL);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    signal(SIGUSR1, leave);
    if (argc > 1) {
        pthread_create(&thread, NULL, arrive, NULL);
        clone(end, stack + sizeof stack, UNSEEN | CLONE_VFORK, argv[1]);
    }
    clone(idle, stack + sizeof stack, UNSEEN, NULL);
    return idle(NULL);  // READY
}
