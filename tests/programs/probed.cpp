// A million work-items, with an accessor, a USM pointer and a captured number.
#include <numeric>
#include <sycl/sycl.hpp>
#include <vector>

int main()
{
    constexpr size_t count = 1000000;
    sycl::queue queue;
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    int *shared = sycl::malloc_shared<int>(count, queue), scale = 3;
    std::iota(shared, shared + count, 0);
    sycl::buffer buffer(numbers);
    queue.submit([&](sycl::handler &handler) {
        sycl::accessor cells(buffer, handler);
        handler.parallel_for(sycl::range(count), [=](sycl::id<1> i) {
            int doubled = 2 * cells[i];
            shared[i] = doubled * scale;  // STORE
        });
    }).wait();
}
