// Planted bugs in SYCL. Usage: planted BUG CASE... Each is sound if BUG is 0, and is marked as in planted.cl.
#include <sycl/sycl.hpp>

#include <cstdio>
#include <map>
#include <numeric>

constexpr size_t n = 64, group = 16;
using Counter = sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device>;

static void count_up(float *cells, int count)
{
    for (int at = 0; at < count; at++)
        cells[at] = at;  // private_array_passed_on
}

int main(int argc, char **argv)
{
    sycl::queue queue{sycl::property::queue::in_order()};
    const int bug = std::atoi(argv[1]);
    const sycl::nd_range<1> groups(n, group);
    float *out = sycl::malloc_shared<float>(n, queue);
    std::map<std::string, std::function<void()>> cases;

    cases["accessor_overrun"] = [&] {
        std::vector<float> cells(2 * n, 1);
        sycl::buffer<float> first(cells.data(), n), second(cells.data() + n, n);
        queue.submit([&](sycl::handler &handler) {
            sycl::accessor a(first, handler, sycl::read_only), b(second, handler, sycl::read_only);
            handler.parallel_for(n, [=](sycl::id<1> i) {
                out[i] = b[i] + *(a.end() - 1) + *b.begin();
                out[i] += a[i + bug];  // accessor_overrun
            });
        });
    };
    cases["local_accessor_overrun"] = [&] {
        queue.submit([&](sycl::handler &handler) {
            sycl::local_accessor<double> low(group, handler), high(group, handler);
            handler.parallel_for(groups, [=](sycl::nd_item<1> item) {
                size_t lane = item.get_local_id(0), is_last = item.get_global_id(0) == n - 1;
                high[lane] = 1;
                sycl::group_barrier(item.get_group());
                low[lane + bug * is_last] = 2;  // local_accessor_overrun
            });
        });
    };
    cases["atomic_overrun"] = [&] {
        int *counts = sycl::malloc_device<int>(n, queue);
        queue.fill(counts, 0, n);
        queue.parallel_for(n, [=](sycl::id<1> i) {
            Counter(counts[i + bug]) += 1;  // atomic_overrun
        });
    };
    cases["use_after_free"] = [&] {
        float *old = sycl::malloc_shared<float>(n, queue);
        std::fill_n(old, n, 1);
        if (bug)
            sycl::free(old, queue);
        sycl::malloc_shared<float>(n, queue);
        queue.parallel_for(n, [=](sycl::id<1> i) {
            out[i] = i == 7 ? old[i] : 0;  // use_after_free
        });
    };
    cases["sub_buffer_overrun"] = [&] {
        std::vector<float> cells(4 * n, 1);
        sycl::buffer<float> whole(cells.data(), 4 * n), part(whole, n, n);
        queue.submit([&](sycl::handler &handler) {
            sycl::accessor a(part, handler, sycl::read_only);
            handler.parallel_for(n, [=](sycl::id<1> i) {
                out[i] = a[i + bug] + *(a.end() - 1);  // sub_buffer_overrun
            });
        });
    };
    cases["private_array_passed_on"] = [&] {
        queue.parallel_for(n, [=](sycl::id<1> i) {
            float window[4], spare[4] = {};
            count_up(window + 1, 3 + bug * (i == 12));
            out[i] = window[1] + spare[0];
        });
    };
    cases["race_in_two_dimensions"] = [&] {
        queue.parallel_for(sycl::nd_range<2>({4, 16}, {2, 4}), [=](sycl::nd_item<2> item) {
            size_t i = item.get_global_linear_id();
            out[bug && i == 3 * 16 + 9 ? 2 * 16 + 10 : i] = i;  // race_in_two_dimensions
        });
    };
    cases["last_element_not_copied"] = [&] {
        std::vector<float> cells(n, 1);
        float *copy = sycl::malloc_device<float>(n, queue);
        queue.copy(cells.data(), copy, n - bug).wait();
        queue.parallel_for(n, [=](sycl::id<1> i) {
            out[i] = copy[i] + 1;  // last_element_not_copied
        });
    };
    cases["nan_in_the_library"] = [&] {
        queue.parallel_for(n, [=](sycl::id<1> i) {
            out[i] = sycl::log(i == 5 ? 1.f - 2 * bug : 1);  // nan_in_the_library
            out[i] = sycl::log(i == 6 ? 1.f - 3 * bug : 1);  // second_nan_in_the_library
        });
    };
    cases["skipped_reduction"] = [&] {
        queue.parallel_for(groups, [=](sycl::nd_item<1> item) {
            if (bug && item.get_global_id(0) == n - 2)
                return;  // skipped_reduction
            out[item.get_global_id(0)] = sycl::reduce_over_group(item.get_group(), 1.f, sycl::plus<>());  // skipped_reduction other
        });
    };
    cases["sound_arithmetic"] = [&] {
        queue.parallel_for(n, [=](sycl::id<1> i) {
            float x = 1.1f + i[0] / 7.f, y = x / 3;
            out[i] = 1e6f * (x * y - y * x * x / x);
        });
    };
    cases["sound_bit_fields_and_a_broadcast_pointer"] = [&] {
        struct Flags { unsigned low : 3, high : 5; } *flags = sycl::malloc_device<Flags>(n, queue);
        queue.parallel_for(groups, [=](sycl::nd_item<1> item) {
            size_t i = item.get_global_id(0);
            flags[i].low = 1;
            flags[i].high = 2;
            sycl::group_broadcast(item.get_group(), out + i)[item.get_local_id(0)] = i + flags[i].high;
        });
    };
    cases["sound_use_of_the_library"] = [&] {
        std::vector<float> cells(n);
        std::iota(cells.begin(), cells.end(), 0);
        const float *of_the_host = cells.data();
        queue.parallel_for(sycl::range<1>(n), sycl::reduction(out, sycl::plus<>()),
                           [=](sycl::id<1> i, auto &sum) { sum += of_the_host[i]; });
        queue.submit([&](sycl::handler &handler) {
            handler.parallel_for_work_group(sycl::range<1>(2), sycl::range<1>(group), [=](sycl::group<1> all) {
                float tile[group];
                all.parallel_for_work_item([&](sycl::h_item<1> item) { tile[item.get_local_id(0)] = 1; });
                all.parallel_for_work_item([&](sycl::h_item<1> item) {
                    out[1 + item.get_global_id(0)] = tile[group - 1 - item.get_local_id(0)];
                });
            });
        }).wait();
    };

    for (int at = 2; at < argc; at++) {
        std::fill_n(out, n, 0);
        cases.at(argv[at])();
        queue.wait();
        std::printf("%s %a\n", argv[at], std::accumulate(out, out + n, 0.0));
    }
}
