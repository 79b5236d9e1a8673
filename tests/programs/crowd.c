// Exits while the debugger is still resuming its other threads.
#include <pthread.h>
#include <unistd.h>

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    for (int i = 0; i < 200; i++)
        pthread_create(&thread, NULL, idle, NULL);
    _exit(7);  // LEAVE
}
