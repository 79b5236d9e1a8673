// Starts children in each way that C has. The argument chooses one.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int work(int share) {
    return 2 * share; // WORK
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    int status = 0;
    if (!strcmp(mode, "leaf"))
        return work(21) != 42;
    if (!strcmp(mode, "system")) {
        status = system(argv[2]); // SYSTEM
        return WEXITSTATUS(status); // RETURNED
    }
    if (!strcmp(mode, "orphan")) {
        pid_t parent = getpid();
        if (fork())
            return 5;
        while (getppid() == parent)
            usleep(1000);
        printf("orphan %d\n", work(4));
        return 0;
    }
    if (!fork()) {
        if (!strcmp(mode, "exec"))
            execvp(argv[2], argv + 2);
        if (!strcmp(mode, "crash"))
            *(volatile int *)8 = 1; // CRASH
        _exit(work(3));
    }
    wait(&status);
    printf("status %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
    return 0;
}
