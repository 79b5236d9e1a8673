// Smooths the cells of each group. Usage: features ITEMS GROUP [hang]
#include <cstdio>
#include <map>
#include <numeric>
#include <sycl/sycl.hpp>
#include <unordered_map>
#include <vector>

float weight(int step) {
    return step == 1 ? 0.5f : 0.25f;
}

int main(int argc, char** argv) {
    int items = std::atoi(argv[1]), size = std::atoi(argv[2]), stuck = argc > 3 ? size / 2 : -1;
    std::vector<float> cells(items), results(items);
    std::iota(cells.begin(), cells.end(), 0);
    std::map<int, int> ordered;
    std::unordered_map<int, int> hashed;
    for (int key = 0; key < items / 128; key++) ordered[key] = hashed[key] = key;
    {
        sycl::queue queue;  // HOST
        sycl::buffer from(cells), to(results);
        queue.submit([&](sycl::handler& handler) {
            sycl::accessor in(from, handler, sycl::read_only);
            sycl::accessor out(to, handler, sycl::write_only);
            sycl::local_accessor<float> tile(size, handler);
            handler.parallel_for(sycl::nd_range<1>(items, size), [=](sycl::nd_item<1> item) {
                int lane = item.get_local_id(0), cell = item.get_global_id(0);
                tile[lane] = in[cell];  // LOAD
                sycl::group_barrier(item.get_group());
                float sum = 0;
                for (int step = 0; step < 3; step++)
                    sum += weight(step) * tile[(lane + step) % size];
                for (volatile int waiter = stuck; cell == waiter;) {}
                out[cell] = sum;  // STORE
            });
        });
    }
    std::printf("%g\n", results[0]);
}
