// One kernel on any grid. Usage: grids SIZE GROUP, where each is like 64 or 32x16.
#include <cstdio>
#include <sycl/sycl.hpp>

int helper(int value) {
    return value + 1;  // HELPER
}

template <int N>
void run(const size_t* size, const size_t* group) {
    sycl::range<N> whole = sycl::detail::InitializedVal<N, sycl::range>::template get<1>(), part = whole;
    for (int axis = 0; axis < N; axis++) whole[axis] = size[axis], part[axis] = group[axis];
    sycl::queue queue;
    int* out = sycl::malloc_shared<int>(whole.size(), queue);
    queue.parallel_for(sycl::nd_range<N>{whole, part}, [=](sycl::nd_item<N> it) {
        int value = it.get_global_linear_id();  // BEFORE
        for (int turn = 0; turn < 2; turn++) value = helper(value);
        sycl::group_barrier(it.get_group());
        out[it.get_global_linear_id()] = value;  // AFTER
    }).wait();
    long total = 0;
    for (size_t i = 0; i < whole.size(); i++) total += out[i];
    std::printf("%ld\n", total);
}

int main(int, char** argv) {
    size_t size[3], group[3];
    int dimensions = std::sscanf(argv[1], "%zux%zux%zu", size, size + 1, size + 2);
    std::sscanf(argv[2], "%zux%zux%zu", group, group + 1, group + 2);
    (dimensions == 1 ? run<1> : dimensions == 2 ? run<2> : run<3>)(size, group);
}
