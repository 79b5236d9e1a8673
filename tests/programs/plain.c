// A host program with no kernels. Usage: plain [MODE [ARGUMENT ...]]
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct point { int x, y; union { int tag; float weight; }; };

int million[1000000];
int calls;
volatile long turns;

int square(int value)
{
    calls++;  // SQUARE
    return value * value;
}

static void *helper(void *unused)
{
    usleep(100000);
    square(3);
    return unused;
}

static void spin(void)
{
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGTRAP);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("spinning");
    fflush(stdout);
    for (;;) {
        turns++;  // SPIN
        usleep(1000);
    }
}

static void echo(int argc, char **argv)
{
    extern char **environ;
    for (int i = 2; i < argc; i++)
        printf("%s%c", argv[i], 1);
    for (char **entry = environ; *entry; entry++)
        fprintf(stderr, "%s%c", *entry, 1);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";  // MAIN
    struct point origin = {1, 2, {3}};
    struct point *pointer = &origin;
    int table[2][3] = {{1, 2, 3}, {4, 5, 6}};
    int *numbers = million;
    int total = 0;
    for (int i = 0; i < 1000000; i++)
        million[i] = i;

    // NOTHING
    for (int i = 0; i < 10; i++)
        total += square(i);  // LOOP
    printf("total %d\n", total);  // PRINT
    if (!strcmp(mode, "thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, helper, NULL);
        pthread_join(thread, NULL);  // JOIN
        puts("joined");  // JOINED
    }
    if (!strcmp(mode, "spin") || (!strcmp(mode, "fork") && !fork()))
        spin();
    if (!strcmp(mode, "crash"))
        *(volatile int *)16 = 1;  // CRASH
    if (!strcmp(mode, "echo"))
        echo(argc, argv);
    if (!strcmp(mode, "exec"))
        execl(argv[0], argv[0], NULL);
    if (!strcmp(mode, "read"))
        printf("read %c\n", getchar());
    if (!strcmp(mode, "noise"))
        printf("1^done\n*stopped,reason=\"exited\"\n\xff\xfe caf\xc3\xa9\n");
    for (int i = 0; !strcmp(mode, "flood") && i < 1000000; i++)
        printf("%099d\n", i);
    return table[1][0] + pointer->x + numbers[7];  // RETURN
}
