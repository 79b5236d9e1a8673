// Even and odd items hold accessors of different shapes under one name.
#include <numeric>
#include <sycl/sycl.hpp>
#include <vector>

int main() {
    std::vector<int> first(12), second(12), results(16);
    std::iota(first.begin(), first.end(), 0);
    std::iota(second.begin(), second.end(), 100);
    sycl::queue queue;
    sycl::buffer<int, 2> wide(first.data(), {2, 6}), tall(second.data(), {4, 3});
    sycl::buffer sums(results);
    queue.submit([&](sycl::handler& handler) {
        sycl::accessor even(wide, handler), odd(tall, handler);
        sycl::accessor out(sums, handler);
        handler.parallel_for(sycl::nd_range<1>(16, 16), [=](sycl::nd_item<1> item) {
            int lane = item.get_local_id(0);
            auto own = lane % 2 ? odd : even;
            out[lane] = 2 * lane;  // FILL
            sycl::group_barrier(item.get_group());
            out[lane] += own[1][0];
        });
    });
}
