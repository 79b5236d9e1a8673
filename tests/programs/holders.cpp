// The small containers of the standard library and of libcu++, on the host, and a type with a pretty-printer.
#include <complex>
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/mdspan>
#include <cuda/std/optional>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda_fp8.h>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

struct Slab { int* base; int used; };
struct Shelf { Slab slab; };
class Mixed { public: int a = 1; private: int b = 2; public: int c = 3; };
struct Linked { int &count; const Mixed &mixed; };
struct Ring { int id; Ring &next; };

template <class T> T unused(T value) {
    return value + 1;  // UNUSED
}

int main() {
    namespace cs = cuda::std;
    int cells[12] = {100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111}, x = 255, o = 2;
    std::span<int> part(cells + 1, 3);
    std::span<int, 2> fixed(cells, 2);
    std::optional<Mixed> some(Mixed{}), none;
    std::tuple<int, double, int> three(4, 0.25, 6);
    std::complex<float> wave(1.5f, -2);
    auto own = std::make_unique<Mixed>();
    auto row = std::make_unique<int[]>(3);
    auto shared = std::make_shared<int>(7), again = shared;
    std::weak_ptr<int> expired = std::make_shared<int>(1);
    std::unique_ptr<int> empty;
    std::unordered_map<int, double> lookup{{1, 2.5}, {7, -1}};
    std::unordered_set<short> seen{3};
    cs::span<int> their_part(cells + 1, 3);
    cs::array<int, 2> their_array{5, 6};
    cs::optional<int> their_some(5);
    cs::tuple<int, double> their_tuple(4, 0.25);
    cs::complex<float> their_wave(1.5f, -2);
    cs::mdspan<int, cs::extents<int, 3, cs::dynamic_extent>> table(cells, 4);
    using Plane = cs::dextents<int, 2>;
    cs::mdspan<int, Plane, cs::layout_stride> sparse(cells, {Plane(2, 3), cs::array<int, 2>{1, 4}});
    __nv_fp8_e4m3 tiny[3] = {__nv_fp8_e4m3(1.5f), __nv_fp8_e4m3(448.f), __nv_fp8_e4m3(0.001953125f)};
    __nv_fp8_e5m2 wide(-96.f);
    Shelf shelves[1] = {{{cells, 3}}};
    Slab slab{cells, 3};
    Mixed mixed;
    const Mixed &same = mixed;
    int (&whole)[12] = cells;
    Linked linked{o, mixed};
    Ring ring{1, ring};
    return row[1] + x - 255;  // READY
}
