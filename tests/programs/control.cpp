// What a debugger must run correctly: signals, exceptions, deep stacks, calls and threads. Usage: control MODE
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <unistd.h>

volatile sig_atomic_t handled;
sigjmp_buf recovery;
int total;

int square(int value)
{
    return value * value;  // SQUARE
}

int forever()
{
    puts("forever");
    for (;;)
        usleep(1000);  // FOREVER
}

int leave(int code) { exit(code); }

int risky(int n)
{
    if (n > 2)
        throw std::range_error("too many");  // THROW
    return n;
}

int descend(int depth)
{
    if (depth == 1100)
        return depth;  // BOTTOM
    return descend(depth + 1) + 1;  // DESCEND
}

void signals()
{
    signal(SIGPIPE, SIG_IGN);
    for (int number : {SIGUSR1, SIGINT, SIGTERM, SIGRTMIN + 2})
        signal(number, [](int) { handled = handled + 1; });
    for (int number : {SIGPIPE, SIGUSR1, SIGINT, SIGTERM, SIGRTMIN + 2})
        kill(getpid(), number);  // SEND
    signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); });
    if (!sigsetjmp(recovery, 1))
        *(volatile int *)16 = 1;  // RECOVERED
    printf("handled %d\n", handled);
}

int main(int, char **argv)
{
    auto is = [&](const char *mode) { return argv[1] && !strcmp(argv[1], mode); };  // MAIN
    for (int i = 0; i < 10; i++)
        total += square(i);  // LOOP
    try {
        risky(total);  // RISKY
    } catch (const std::exception &) {
        total++;  // CAUGHT
    }
    if (is("signals"))
        signals();
    if (is("unhandled"))
        raise(SIGUSR2);
    if (is("deep"))
        descend(0);
    if (is("threads")) {
        for (int i = 0; i < 5; i++)
            std::thread([] { pause(); }).detach();
        forever();
    }
    for (int c; is("input") && (c = getchar()) != EOF;)
        putchar(c);
    printf("total %d\n", total);  // END
}
