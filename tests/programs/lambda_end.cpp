// The lambda that is submitted has no host code, like a kernel's. The others have.
template <class Kernel> void submit(Kernel) {}
template <class Work> void call(Work work) { work(); }
volatile int seen;

int main() {
    int total = 1;
    call([&] {
        submit([=] {
            int copy = total;  // CAPTURE
            return copy;  // KERNEL
        }); total++;
        // BEFORE
    });
    call([&]() __attribute__((always_inline)) {
        seen = total;  // INLINED
    });
    [&]() __attribute__((always_inline)) {
        seen = 0;
        seen = total;  // IN PLACE
    }();
    return total;
}
