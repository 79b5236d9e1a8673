// Two kernels take turns, and one of them has another range each time.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue{sycl::property::queue::in_order{}};
    int* out = sycl::malloc_shared<int>(1024, queue);
    for (int round = 0; round < 300; round++) {
        queue.single_task([=] { out[0] = round; });
        queue.parallel_for(sycl::range<2>(2, 3 + round % 5), [=](sycl::item<2> it) {
            out[it.get_linear_id()] = round;  // STORE
        });
    }
    queue.wait();
}
