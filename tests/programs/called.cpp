// Functions for conditions to call.
#include <sycl/sycl.hpp>

#include <numeric>

namespace tools {
template <class Number> Number cubed(Number n) { return n * n * n; }
float soft(float x) { return sycl::log(1 + sycl::exp(sycl::min(x, 9.0f))); }
}
static int digits(const int &n) { return n < 10 ? 1 : n < 1000 ? 3 : 6; }
int chosen(bool is_first) { return is_first ? 1 : 2; }
float second(const float *cells) { return cells[1]; }
int kind(int) { return 1; }
int kind(float) { return 2; }

int main() {
    sycl::queue queue;
    float *out = sycl::malloc_shared<float>(64, queue);
    float *given = sycl::malloc_shared<float>(65, queue);
    std::iota(given, given + 65, 0);
    queue.parallel_for(sycl::nd_range<1>(64, 8), [=](sycl::nd_item<1> place) {
        int item = place.get_global_id(0);
        float x = item / 8.0f, y = tools::soft(x);
        sycl::float3 v{x, 1, 2};
        sycl::group_barrier(place.get_sub_group());
        out[item] = y + v.x();  // STORE
        out[item] += tools::cubed(item) + tools::cubed(x) + digits(item) + kind(item) + kind(x) + chosen(1) + second(given);
    }).wait();
    return tools::soft(0) < 0;
}
