// Sub-groups and reductions, chosen by the argument's first letter.
#include <cstdio>
#include <sycl/sycl.hpp>

#define TEN 10
#ifndef WIDTH
#define WIDTH 4
#endif

int tenfold(int value) {
    return value * TEN;  // HELPER
}

int main(int, char** words) {
    sycl::queue queue;
    const int count = 100000;
    long* sum = sycl::malloc_shared<long>(1, queue);
    auto* colours = sycl::malloc_shared<sycl::float4>(64, queue);
    *sum = 0;
    auto total = sycl::reduction(sum, sycl::plus<long>());
    char mode = words[1][0];
    if (mode == 's')
        queue.parallel_for(sycl::nd_range<1>{64, 32}, [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(8)]] {
            int own = item.get_global_id(0);
            colours[own] = sycl::float4(own, -2, 3, 4);
            auto lanes = item.get_sub_group();
            int first = sycl::group_broadcast(lanes, own, 0);  // BROADCAST
            int all = sycl::reduce_over_group(item.get_group(), own, sycl::plus<int>());  // OVER_GROUP
            colours[own].y() = first + all;  // STORE
        });
    if (mode == 'r')
        queue.parallel_for(sycl::range<1>{count}, total, [=](sycl::id<1> index, auto& partial) {
            int mine = tenfold(index);
            partial += long(mine);  // ADD
        });
    if (mode == 't')
        queue.parallel_for<class Table>(sycl::range<2>{30, 7}, total, [=](sycl::item<2> item, auto& partial) {
            int row = item[0], column = item[1];
            partial += long(tenfold(row) + column);  // TABLE
        });
    if (mode == 'n')
        queue.parallel_for(sycl::nd_range<1>{64, 16}, total, [=](sycl::nd_item<1> item, auto& partial) {
            int own = item.get_global_id(0);
            partial += long(own);  // ND_RANGE
        });
    queue.wait();
    std::printf("sum %ld\n", *sum);
}
