// One of its threads is hidden from the debugger, so a signal can end it while the debugger holds it halted.
// That is how it looks when one thread ends a program just as another comes to a breakpoint. SIGUSR1 is an exit with 7.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <unistd.h>

static char stack[1 << 18];

static void leave(int number) { _exit(7); }

static int idle(void *unused)
{
    for (;;)
        pause();
}

int main(void)
{
    signal(SIGUSR1, leave);
    clone(idle, stack + sizeof stack, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_UNTRACED, NULL);
    return idle(NULL);  // READY
}
