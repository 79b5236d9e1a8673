// Every kind of SYCL object, on the host and in kernels.
#include <cstring>
#include <numeric>
#include <sycl/sycl.hpp>
#include <vector>

struct Particle { float mass; int tag; };

int twice(int value) {
    return 2 * value;  // TWICE
}

void host_objects(sycl::queue& queue) {
    std::vector<int> numbers(128);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::vector<int> table(numbers.begin(), numbers.begin() + 60), line(numbers.begin() + 10, numbers.begin() + 20);
    sycl::buffer<int, 2> grid(table.data(), sycl::range<2>{6, 10});
    sycl::buffer<int, 1> whole(numbers.data(), 128), row(line.data(), 10);
    sycl::buffer<int, 1> part(whole, 32, 4);
    sycl::buffer<float, 1> homeless(16);
    sycl::host_accessor window(grid, sycl::range<2>{2, 3}, sycl::id<2>{1, 1}, sycl::read_only);
    sycl::host_accessor shifted(row, sycl::range<1>{3}, sycl::id<1>{2});
    sycl::host_accessor inside(part);
    auto& by_reference = shifted;
    auto* by_pointer = &grid;
    sycl::id<2> where{1, 2};
    sycl::range<1> extent{10};
    sycl::nd_range<2> space{{6, 10}, {2, 5}};
    sycl::float4 quad{1, 2, 3, 4};
    sycl::int3 triple{7, 8, 9};
    sycl::marray<int, 3> several{4, 5, 6};
    sycl::half small = 1.5f;
    sycl::span<int> view(numbers.data() + 5, 3);
    sycl::device device = queue.get_device();
    sycl::exception failure(sycl::make_error_code(sycl::errc::invalid), "no good");
    using Reader = sycl::host_accessor<int, 1>;
    alignas(Reader) unsigned char noise[sizeof(Reader)];
    std::memset(noise, 0xab, sizeof noise);
    Reader& corrupt = *reinterpret_cast<Reader*>(noise);
    std::printf("%d\n", window[0][0]);  // HOST
}

void written_on_device(sycl::queue& queue) {
    std::vector<int> zeros(5);
    sycl::buffer<int, 1> results(zeros.data() + 1, 4);
    const std::vector<int> fixed{1, 2, 3, 4};
    sycl::buffer<int, 1> copied(fixed.data(), 4);
    queue.submit([&](sycl::handler& handler) {
        sycl::accessor out(results, handler, sycl::write_only);
        sycl::accessor both(copied, handler, sycl::read_write);
        sycl::local_accessor<int, 1> scratch(10, handler);
        handler.parallel_for(4, [=](sycl::id<1> i) { out[i] = 50 + i, both[i] *= 2; });
        std::printf("submitted\n");  // HANDLER
    }).wait();
    std::printf("done\n");  // WRITTEN
}

int main() {
    sycl::queue queue;
    host_objects(queue);
    written_on_device(queue);
    std::vector<int> table(60), cube(60);
    std::iota(table.begin(), table.end(), 0);
    std::iota(cube.begin(), cube.end(), 0);
    sycl::buffer<int, 2> grid(table.data(), sycl::range<2>{6, 10});
    sycl::buffer<int, 3> solid(cube.data(), sycl::range<3>{3, 4, 5});
    int bias = 7;
    queue.submit([&](sycl::handler& handler) {
        sycl::accessor window(grid, handler, sycl::range<2>{2, 3}, sycl::id<2>{1, 1}, sycl::read_write);
        sycl::accessor block(solid, handler, sycl::range<3>{2, 2, 2}, sycl::id<3>{1, 1, 1}, sycl::read_only);
        handler.parallel_for(sycl::range<2>{2, 3}, [=](sycl::item<2> item) {
            sycl::id<2> where = item.get_id();  // FIRST
            sycl::item<2, false> plain = sycl::detail::Builder::createItem<2, false>(item.get_range(), where);
            auto raw = window.get_multi_ptr<sycl::access::decorated::no>();
            int value = window[where] + block[0][0][0];  // RANGED
            value = twice(value) + bias;  // CALL
        });  // END
    }).wait();
    queue.submit([&](sycl::handler& handler) {
        sycl::accessor all(grid, handler);
        sycl::local_accessor<int, 1> tile(10, handler);
        handler.parallel_for<class Mirror>(sycl::nd_range<2>{{6, 10}, {1, 10}}, [=](sycl::nd_item<2> it) {
            int column = it.get_local_id(1);
            int dead = column * 3;
            sycl::group<2> team = it.get_group();
            tile[column] = all[it.get_global_id()] + dead - dead;  // TILE
            sycl::group_barrier(team);  // BARRIER
            int mirrored = tile[9 - column];  // AFTER
            all[it.get_global_id()] = mirrored;  // STORE
        });
    }).wait();
    Particle* particles = sycl::malloc_shared<Particle>(8, queue);
    float* weights = sycl::malloc_shared<float>(2000, queue);
    for (int i = 0; i < 2000; i++) weights[i] = i / 2.0f;
    queue.parallel_for(2000, [=](sycl::id<1> i) {
        particles[i % 8].mass = weights[i];  // USM
    }).wait();
    queue.submit([&](sycl::handler& handler) {
        handler.parallel_for_work_group(sycl::range<1>{2}, sycl::range<1>{4}, [=](sycl::group<1> team) {
            sycl::private_memory<int> mine(team);
            team.parallel_for_work_item([&](sycl::h_item<1> item) {
                mine(item) = 100 + item.get_global_id(0);
                weights[item.get_global_id(0)] = mine(item);  // HIERARCHY
            });
        });
    }).wait();
    std::printf("finished\n");
}
