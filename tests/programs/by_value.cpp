// As by_value.cl.
#include <sycl/sycl.hpp>

struct Sizes { int first; long own, spare, last; };

Sizes made(sycl::nd_item<1> at)
{
    Sizes result{1, long(at.get_global_id(0)), 3, 4};
    at.barrier();  // MADE
    return result;
}

long given(Sizes sizes, sycl::nd_item<1> at)
{
    long before = sizes.own;  // BEFORE
    at.barrier();
    sizes.last += before;
    at.barrier();
    return sizes.own + sizes.last;  // AFTER
}

int main()
{
    sycl::queue queue;
    long *out = sycl::malloc_shared<long>(8, queue);
    queue.parallel_for(sycl::nd_range<1>(8, 8), [=](sycl::nd_item<1> at) {
        out[at.get_global_id(0)] = given(made(at), at);
    }).wait();
}
