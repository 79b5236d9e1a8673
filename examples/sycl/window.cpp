// Doubles a 2 x 3 window of a 6 x 10 table, through a ranged accessor.
#include <cstdio>
#include <numeric>
#include <sycl/sycl.hpp>
#include <vector>

int main() {
    std::vector<int> cells(60);
    std::iota(cells.begin(), cells.end(), 0);
    {
        sycl::queue queue;
        sycl::buffer<int, 2> table(cells.data(), sycl::range<2>{6, 10});
        queue.submit([&](sycl::handler& handler) {
            sycl::accessor window(table, handler, sycl::range<2>{2, 3}, sycl::id<2>{1, 1}, sycl::read_write);
            handler.parallel_for(sycl::range<2>{2, 3}, [=](sycl::item<2> item) {
                int old = window[item];
                window[item] = 2 * old;
            });
        });
    }
    std::printf("cells[2][3] = %d\n", cells[23]);
}
